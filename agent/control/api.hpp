// The routes of the control socket, as docs/api.md gives them.
#pragma once

#include <sys/types.h>

#include "agent/control/http.hpp"

namespace postern {

class Node;

// Throws StillMinting if the request must be put again.
ControlReply answer_request(Node& node, const ControlRequest& request, pid_t caller);

}  // namespace postern
