// Posts the manager's Events to the API server.
#pragma once

#include "agent/manager/pods/objects.hpp"
#include "kube-client/client.hpp"

namespace postern::kubernetes {

// It goes on trying while the server is away. False if the server refuses the Event, or it has grown stale.
Async<bool> post_event(kube::Client& client, const std::string& node, Event event);

}  // namespace postern::kubernetes
