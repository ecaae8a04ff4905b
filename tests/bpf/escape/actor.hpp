// The process that makes an attempt.
#pragma once

#include "tests/bpf/escape/attempt.hpp"

namespace postern::test {

// When it is made, it is in the cgroup, has its identity, and has prepared. It lives as long as the object.
class Actor {
 public:
  Actor(const Attempt& attempt, Who who, const Cgroup& cgroup);
  Actor(const Actor&) = delete;
  Actor& operator=(const Actor&) = delete;
  ~Actor();

  pid_t pid() const { return pid_; }
  Kit& kit() { return *kit_; }
  bool act();

 private:
  Kit* kit_;
  Descriptor line_;
  pid_t pid_;
};

}  // namespace postern::test
