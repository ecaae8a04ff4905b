// The local backend: `postern run`'s sandbox, or at L1 none.
#pragma once

#include "sdk/holder/holder.hpp"

namespace postern::harness {

void hold_locally(Caller& caller, const StartOrder& order, Evidence& evidence);
// A folder to work in, and the caller's own rights and variables.
void hold_without_sandbox(Caller& caller);

}  // namespace postern::harness
