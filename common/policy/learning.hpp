// The rules by which learn mode lets through what a policy does not name.
#pragma once

#include "common/policy/policy.hpp"
#include "common/reason.hpp"

namespace postern {

// It injects nothing and widens no address range. Its name is "learn:" and the refusal's.
const EgressRule& learning_rule(Reason refusal, Protocol protocol);
// What a port that no rule names is taken to speak.
Protocol usual_protocol(std::uint16_t port);

}  // namespace postern
