// A worker that injects for a.test, and an origin there that speaks either version of HTTP.
#pragma once

#include <gmock/gmock.h>

#include "tests/userspace-proxy/rig/bench.hpp"
#include "tests/userspace-proxy/rig/http2.hpp"

namespace postern::rig {

struct Http2Scene : Bench {
  // The origin speaks HTTP/1.1 until accept_http2() is first called.
  Http2Scene() { allow({injecting("a.test", port)}); }

  Http2Peer connect() {
    Wire wire = dial("a.test", port);
    wire.connect_tls("a.test", sandbox_authority.certificate, kAlpnHttp2);
    return {std::move(wire), Http2Peer::Role::client};
  }
  Http2Peer accept_http2(std::uint32_t max_streams = 100) {
    offer_http2(origin);
    return {origin.accept(), Http2Peer::Role::origin, max_streams};
  }
  Headers request(const std::string& method = "GET", const std::string& path = "/") const {
    return {{":method", method},
            {":scheme", "https"},
            {":authority", "a.test:" + std::to_string(port)},
            {":path", path}};
  }
  static void answer(Http2Peer& server, std::uint32_t stream, std::string_view body) {
    server.send_head(stream, kOk);
    server.send_body(stream, body, true);
  }

  static inline const Headers kOk{{":status", "200"}};
  Origin origin{make_server(origin_authority, "a.test")};
  const std::uint16_t port = origin.port();
};

}  // namespace postern::rig
