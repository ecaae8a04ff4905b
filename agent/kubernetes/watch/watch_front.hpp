// The front that talks to the API server: it tells the core of the cluster, and posts the core's Events. It
// sees no pod's Secret, and reads no policy's rules.
#pragma once

#include "agent/front/core_link.hpp"

namespace postern::kubernetes {

// Never ends.
Async<> watch_cluster(CoreLink& core);

}  // namespace postern::kubernetes
