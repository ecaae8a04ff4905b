// One HTTP/1.1 origin behind an injecting rule, and ways to pass it a request or see one refused.
#pragma once

#include <gmock/gmock.h>

#include "tests/userspace-proxy/worker/http2_scene.hpp"

namespace postern::rig {

inline const std::string kKey(kSecret);
inline const std::string kStars(kKey.size(), '*');
constexpr std::string_view kChunkedField = "Transfer-Encoding: chunked\r\n";
constexpr std::string_view kLfsType = "Content-Type: application/vnd.git-lfs+json; charset=utf-8\r\n";

inline std::string chunk(std::string_view bytes) {
  return fmt::format("{:x}\r\n{}\r\n", bytes.size(), bytes);
}

// One stored block, with no header.
inline std::string raw_deflate(std::string_view text) {
  return std::string{1, static_cast<char>(text.size()), 0, static_cast<char>(~text.size()), '\xff'} +
         std::string(text);
}

struct ExchangeScene : testing::Test, Bench {
  std::string request(std::string_view line = "GET /", std::string_view fields = {}) const {
    return request_for("a.test", port, line, fields);
  }

  std::string with_body(std::string_view line, const std::string& body, std::string_view fields = {}) const {
    return request(line, fmt::format("{}Content-Length: {}\r\n", fields, body.size())) + body;
  }

  // Sends a request on a new connection, and has the origin's end of it ready.
  HttpMessage start(const std::string& text) {
    client.emplace(dial_tls("a.test", port));
    client->send(text);
    server.emplace(origin.accept());
    return server->read_message();
  }

  void answer(std::string_view fields, std::string_view body, std::string_view status = "200 OK") {
    server->send(fmt::format("HTTP/1.1 {}\r\nConnection: close\r\n{}Content-Length: {}\r\n\r\n{}", status,
                             fields, body.size(), body));
  }

  // What the origin sees of a request that gets through.
  HttpMessage relay(const std::string& text) {
    HttpMessage seen = start(text);
    answer("", "{}");
    EXPECT_EQ(client->read_message().body, "{}");
    return seen;
  }

  // Returns the refusal's body.
  std::string expect_refused(const std::string& text, Reason reason) {
    const std::size_t earlier = record.events(Layer::http, reason).size();
    Wire wire = dial_tls("a.test", port);
    wire.send(text);
    const HttpMessage reply = wire.read_message();
    EXPECT_EQ(reply.status(), 403) << text.substr(0, 300);
    EXPECT_THAT(reply.body, testing::HasSubstr('"' + reason_name(reason) + '"')) << text.substr(0, 300);
    EXPECT_EQ(record.await_event(Layer::http, reason, earlier + 1).verdict, Verdict::deny);
    EXPECT_FALSE(origin.was_dialled()) << text.substr(0, 300);
    return reply.body;
  }

  Origin origin{make_server(origin_authority, "a.test")};
  const std::uint16_t port = origin.port();
  EgressRule rule = injecting("a.test", port);
  std::optional<Wire> client;
  std::optional<Wire> server;
};

}  // namespace postern::rig
