// A socket whose bytes travel inside another connection's TLS, as they do to an https proxy.
#pragma once

#include <memory>

#include "userspace-proxy/io/link.hpp"

namespace postern::proxy {

// The carrier's handshake must be complete.
std::unique_ptr<Socket> socket_within(std::unique_ptr<Link> carrier);

}  // namespace postern::proxy
