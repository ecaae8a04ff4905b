// The worker's own reply to a request that it refuses or cannot complete.
#pragma once

#include <cstdint>

#include "userspace-proxy/http/stream.hpp"

namespace postern::proxy {

// Sends a whole reply, whose body is {"reason", "hint", "detail"}, and returns its status.
std::uint16_t send_refusal(Stream& client, const Fault& fault, bool with_body);

}  // namespace postern::proxy
