// Checks what a caller asks of a driver, and puts it in the form that a holder takes.
#pragma once

#include "agent/harness/driver/protocol.hpp"

namespace postern::harness {

// All three throw Refused.

// Reads the secrets that the policies name.
StartOrder order_for(const SandboxSpec& spec);
RunOrder order_for(const Invocation& invocation, const fs::path& workspace, const Secrets& secrets);
void check_invocation(const Invocation& invocation);

}  // namespace postern::harness
