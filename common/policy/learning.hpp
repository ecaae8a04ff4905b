// The rules by which learn mode lets through what a policy does not name.
#pragma once

#include "common/policy/connection_matcher.hpp"

namespace postern {

// It injects nothing and widens no address range. Its name is "learn:" and the refusal's.
const EgressRule& learning_rule(Reason refusal, Protocol protocol);
// What a port that no rule names is taken to speak.
Protocol usual_protocol(std::uint16_t port);
// Only learn mode allows this connection, and nothing demands that it be inspected. The worker then finds out
// what it speaks, and reads its requests if it can.
bool is_left_to_learning(const ConnectionDecision& decision);
// Does the decision allow a connection that speaks `protocol`?
bool carries(const ConnectionDecision& decision, Protocol protocol);

}  // namespace postern
