// The fault of a connection that an origin has ended with a TLS alert.
#pragma once

#include <optional>

#include "userspace-proxy/base/destination.hpp"
#include "userspace-proxy/io/link.hpp"

namespace postern::proxy {

// In TLS 1.3 an origin judges the handshake after the client has finished it, so an alert that comes before
// any data is the handshake's.
inline std::optional<Fault> alert_from_origin(const Link& link) {
  const std::string alert = link.alert();
  if (alert.empty()) return std::nullopt;
  return Fault{link.has_read() ? Reason::origin_failed : Reason::origin_handshake_failed,
               "the origin sent " + alert};
}

}  // namespace postern::proxy
