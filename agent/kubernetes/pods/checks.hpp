// Tells, from a pod's spec, what would let it past postern.
#pragma once

#include "agent/control/agent_settings.hpp"
#include "agent/kubernetes/api/objects.hpp"

namespace postern::kubernetes {

// Each cause, with its mend, in one text. Empty if the pod can be held.
std::string why_not_holdable(const Pod& pod, const AgentSettings& settings, bool family_guard);

}  // namespace postern::kubernetes
