// A forked process that ends with its owner.
#pragma once

#include <sys/wait.h>

#include <csignal>
#include <fstream>
#include <functional>
#include <sstream>
#include <string>
#include <utility>

#include "common/descriptor.hpp"
#include "common/error.hpp"

namespace postern::rig {

class Child {
 public:
  // The body's result is the exit status; an exception ends it with a signal.
  explicit Child(const std::function<int()>& body) : pid_(check(::fork(), "fork")) {
    if (pid_ == 0) [&]() noexcept { ::_exit(body()); }();
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    if (pid_ > 0 && ::kill(pid_, SIGKILL) == 0) wait();
  }

  pid_t pid() const { return pid_; }
  // The exit status, or -1 after a signal.
  int wait() {
    int status = 0;
    ::waitpid(std::exchange(pid_, -1), &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }

 private:
  pid_t pid_;
};

inline std::string read_text(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

}  // namespace postern::rig
