// The front that talks to the API server: it tells the manager of the cluster, and posts the manager's
// Events. It sees no pod's Secret, and reads no policy's rules.
#pragma once

#include "agent/front/manager_link.hpp"

namespace postern::kubernetes {

// Never ends.
Async<> watch_cluster(ManagerLink& manager);

}  // namespace postern::kubernetes
