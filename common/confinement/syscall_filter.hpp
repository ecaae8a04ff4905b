// The system calls that a worker may make. Any other fails with EPERM, since libraries probe.
#pragma once

#include <linux/filter.h>

#include <initializer_list>
#include <vector>

namespace postern {

// The template compiles it once, and each worker only loads it. Both throw Error.
class SyscallFilter {
 public:
  SyscallFilter() : SyscallFilter(std::initializer_list<int>()) {}
  // `also` lists calls to allow beside the worker's.
  explicit SyscallFilter(std::initializer_list<int> also);
  // The caller must have set no_new_privs.
  void load() const;

 private:
  std::vector<sock_filter> program_;
};

}  // namespace postern
