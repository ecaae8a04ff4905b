// postern's seccomp profile, which keeps a pod from vsock where the kernel has no family guard.
#pragma once

#include "agent/manager/daemon/agent_settings.hpp"
#include "agent/manager/pods/objects.hpp"

namespace postern::kubernetes {

// Empty if the container's profile is known to stop vsock. Otherwise the cause, with its fix.
std::string why_vsock_is_open(const Container& container, const KubernetesSettings& settings);

}  // namespace postern::kubernetes
