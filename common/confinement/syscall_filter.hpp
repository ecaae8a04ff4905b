// The system calls that a confined process may make. Any other fails with EPERM, since libraries probe.
#pragma once

#include <linux/filter.h>

#include <initializer_list>
#include <vector>

namespace postern {

// Beside its memory, and the descriptors that it has. The defaults are a worker's.
struct Abilities {
  bool dials = true;  // makes and connects TCP and UDP sockets
  bool threads = false;
  bool files = false;  // keeps files and Unix sockets below its root
};

// The template compiles it once, and each worker only loads it. Both throw Error.
class SyscallFilter {
 public:
  SyscallFilter() : SyscallFilter(std::initializer_list<int>()) {}
  // `also` lists more calls to allow.
  explicit SyscallFilter(std::initializer_list<int> also, Abilities abilities = {});
  // The caller must have set no_new_privs.
  void load() const;

 private:
  std::vector<sock_filter> program_;
};

}  // namespace postern
