// The real datapath: the maps that a node's sandboxes share, and for each sandbox the socket or the packet
// path.
#pragma once

#include "agent/core/datapath/datapath.hpp"
#include "agent/core/settings.hpp"

namespace postern {

// Throws Error, having changed nothing, if the pinned maps have another layout.
std::unique_ptr<Datapath> open_kernel_datapath(const CoreSettings& settings, const Cgroup& workers);

}  // namespace postern
