// Runs programs for tests.
#pragma once

#include <chrono>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "common/host/cgroup.hpp"

namespace postern::test {

using Words = std::vector<std::string>;

Words operator+(Words first, const Words& second);

struct Command {
  Words words;
  Words environment;               // beside PATH
  const Cgroup* cgroup = nullptr;  // by default, one of the testbed's
  fs::path directory;              // by default, the testbed's workspace
  std::string input;
  int input_file = -1;  // in place of `input`
  int network_namespace = -1;
  int terminal = -1;  // it becomes the controlling terminal, and all three standard files
};

struct Result {
  int status = 0;  // the exit status, or minus the signal
  std::string out;
  std::string err;
};

std::ostream& operator<<(std::ostream& stream, const Result& result);

// It leads a session of its own, and is killed if it outlives the object.
class Process {
 public:
  explicit Process(Command command);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  std::string out() const { return read_file(path_of(out_.get()), SIZE_MAX); }
  std::string err() const { return read_file(path_of(err_.get())); }
  void await_output(const std::string& text) const;
  bool is_running();
  void signal(int number);
  Result wait(std::chrono::milliseconds timeout = std::chrono::minutes(5));

 private:
  Descriptor out_;
  Descriptor err_;
  pid_t pid_ = 0;
  std::optional<int> status_;
};

Result execute(Command command);
// Throws unless it succeeds; returns its output.
std::string shell(const std::string& script, int network_namespace = -1);
// Runs the rest as nobody, with no capability and no way to gain one.
Words as_nobody();
// Is there such a process, that has not ended?
bool is_alive(pid_t pid);
// The live child that was started under a name that ends so; 0 if there is none.
pid_t child_named(pid_t parent, std::string_view name);

}  // namespace postern::test
