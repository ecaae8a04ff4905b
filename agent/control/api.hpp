// The routes of the control socket, as docs/api.md gives them. Each is one request to the core.
#pragma once

#include "agent/front/core_link.hpp"
#include "agent/front/http_server.hpp"

namespace postern {

HttpService control_api(CoreLink& core);

}  // namespace postern
