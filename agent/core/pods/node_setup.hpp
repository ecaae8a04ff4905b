// What the core checks and installs on a Kubernetes node, before it holds any pod.
#pragma once

#include "agent/core/settings.hpp"

namespace postern::kubernetes {

// Both throw Error.
void set_up_node(const CoreSettings& settings);
// The sockets at which the kubelet looks for the CSI driver, and for its registration.
std::vector<fs::path> csi_sockets(const fs::path& kubelet);

}  // namespace postern::kubernetes
