// Tells, from a pod's spec, what would let it past postern.
#pragma once

#include "agent/manager/daemon/agent_settings.hpp"
#include "agent/manager/pods/objects.hpp"

namespace postern::kubernetes {

// What a pod that must be gated is expected to run under. Nothing if it shares the host's network stack.
std::optional<Stack> stack_of(const Pod& pod, const KubernetesSettings& cluster);

// Each cause, with its fix, in one text. Empty if the pod can be held.
std::string why_not_holdable(const Pod& pod, const AgentSettings& settings, bool family_guard,
                             bool is_gated = false);
// The same for a pod that has been admitted, less its devices and the seccomp profiles that it began with.
// Only an upgrade or a new setting can have come to refuse those, so they make it a gap and leave it its
// network.
std::string why_to_deny(const Pod& pod, const AgentSettings& settings, bool family_guard,
                        bool is_gated = false);

}  // namespace postern::kubernetes
