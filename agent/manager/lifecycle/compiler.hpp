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

// Throws CompilerFailure, or Error if the policy is not valid. `tenant` says whose text it is.
using Compiler = std::function<Async<Compiled>(std::string tenant, Compilation job)>;

}  // namespace postern
