// Tells a protocol by the first bytes that a client sends.
#pragma once

#include <string_view>

#include "common/policy/policy.hpp"

namespace postern::proxy {

// Protocol::tcp for anything but the start of a TLS handshake, or of an HTTP request to an origin.
Protocol protocol_of(std::string_view first_bytes);

}  // namespace postern::proxy
