// Starts postern's other programs, which it finds beside itself.
#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "common/host/files.hpp"

namespace postern {

fs::path own_program(std::string_view name);

struct ChildRequest {
  fs::path program;
  std::string name = program;      // its only argument
  std::map<int, int> descriptors;  // the caller's, by their numbers in the child
  std::vector<std::string> environment;
};

// The child gets nothing else of the caller's: no descriptor, variable, terminal or signal mask. A standard
// descriptor that is not given is /dev/null. Throws Error.
pid_t spawn_child(ChildRequest request);

// Destroying it kills the process, and waits for it.
class Child {
 public:
  explicit Child(ChildRequest request) : pid_(spawn_child(std::move(request))) {}
  Child(const Child&) = delete;
  Child(Child&& other) noexcept : pid_(std::exchange(other.pid_, 0)) {}
  Child& operator=(const Child&) = delete;
  ~Child();

  pid_t pid() const { return pid_; }

 private:
  pid_t pid_;
};

Descriptor duplicate(int fd, int min_number = 0);

}  // namespace postern
