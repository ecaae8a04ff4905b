// Tells which of a pod's devices the admin has not listed. A network device goes round the socket hooks.
#pragma once

#include "agent/manager/daemon/agent_settings.hpp"
#include "agent/manager/pods/objects.hpp"

namespace postern::kubernetes {

// A cause for each. The chart's admission policies hold the same rules.
std::vector<std::string> find_unlisted_devices(const Pod& pod, const KubernetesSettings& settings);

}  // namespace postern::kubernetes
