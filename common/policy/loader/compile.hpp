// Carries out a Compilation in the calling process.
#pragma once

#include "common/policy/compilation.hpp"

namespace postern {

// Throws Error as load_policy() does.
Compiled compile(const Compilation& job);

}  // namespace postern
