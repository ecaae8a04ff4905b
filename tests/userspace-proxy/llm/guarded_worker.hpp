// A real worker whose one rule has the model guard.
#pragma once

#include <gmock/gmock.h>

#include "tests/userspace-proxy/worker/http2_scene.hpp"

namespace postern::rig {

using testing::HasSubstr;

inline const std::string kJsonType = "Content-Type: application/json\r\n";

struct ModelGuardTest : testing::Test, Http2Scene {
  ModelGuardTest() {
    rule.llm = {.preamble = "P", .models = {"good"}};
    allow({rule});
  }

  std::string head(std::string_view line, std::string_view fields = {}) const {
    return request_for("a.test", port, line, fields);
  }
  std::string post(const std::string& body, const std::string& path = "/v1/responses",
                   const std::string& fields = kJsonType) const {
    return head("POST " + path, fmt::format("{}Content-Length: {}\r\n", fields, body.size())) + body;
  }
  Wire send(const std::string& text) {
    Wire wire = dial_tls("a.test", port);
    wire.send(text);
    return wire;
  }
  // The worker has read the head, and waits for the body.
  Wire begin(std::size_t length) {
    Wire wire =
        send(head("POST /v1/responses",
                  fmt::format("{}Expect: 100-continue\r\nContent-Length: {}\r\n", kJsonType, length)));
    EXPECT_THAT(wire.read_head(), HasSubstr(" 100 "));
    return wire;
  }
  // What the origin sees of a request that gets through.
  HttpMessage relay(Wire client, std::string_view reply = "{}", std::string_view fields = {}) {
    Wire server = origin.accept();
    HttpMessage seen = server.read_message();
    server.send(fmt::format("HTTP/1.1 200 OK\r\nConnection: close\r\n{}{}Content-Length: {}\r\n\r\n{}",
                            kJsonType, fields, reply.size(), reply));
    EXPECT_EQ(client.read_message().body, reply);
    return seen;
  }
  HttpMessage expect_refused(const std::string& text, Reason reason, int status = 403) {
    const std::size_t earlier = record.events(Layer::http, reason).size();
    HttpMessage reply = send(text).read_message();
    EXPECT_EQ(reply.status(), status) << text.substr(0, 200);
    EXPECT_THAT(reply.body, HasSubstr('"' + reason_name(reason) + '"')) << text.substr(0, 200);
    EXPECT_EQ(record.await_event(Layer::http, reason, earlier + 1).verdict, Verdict::deny);
    EXPECT_FALSE(origin.was_dialled()) << text.substr(0, 200);
    return reply;
  }

  EgressRule rule = injecting("a.test", port);
};

}  // namespace postern::rig
