// How a node has its policies compiled.
#pragma once

#include "common/async/coroutine.hpp"
#include "common/error.hpp"
#include "common/policy/compilation.hpp"

namespace postern {

// The compiler failed, and said nothing of the policy.
class CompilerFailure : public Error {
 public:
  using Error::Error;
};

struct Requester {
  std::string tenant;          // whose text it is
  std::string queue = tenant;  // queues take turns at the compiler
};

// Throws CompilerFailure, or Error if the policy is not valid.
using Compiler = std::function<Async<Compiled>(Requester requester, Compilation job)>;

}  // namespace postern
