// WebSocket and other upgrades, in the clear and over TLS.
#include "tests/userspace-proxy/worker/http2_scene.hpp"

namespace postern::rig {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

constexpr std::string_view kOffer =
    "Connection: keep-alive, Upgrade\r\nUpgrade: WebSocket\r\nSec-WebSocket-Version: 13\r\n"
    "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n";
const std::string kSwitch =
    "HTTP/1.1 101 Switching Protocols\r\nSec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n"
    "Upgrade: websocket\r\nConnection: Upgrade\r\n\r\n";
const std::string kPing("\x89\x82\0\0\0\0hi", 8);
const std::string kPong = "\x8a\x02hi";

struct UpgradeTest : testing::TestWithParam<Protocol>, Bench {
  UpgradeTest() {
    EgressRule socket = injecting("a.test", port, GetParam());
    socket.http = {{.paths = {"/socket"}}};
    socket.upgrade = {"websocket"};
    EgressRule plain = injecting("a.test", port, GetParam());
    plain.name = "plain";
    plain.http = {{.paths = {"/plain"}}};
    allow({socket, plain});
    if (secure) offer_http2(origin);
  }

  Wire connect() { return secure ? dial_tls("a.test", port) : dial("a.test", port); }
  std::string offer(const std::string& path = "/socket") const {
    return request_for("a.test", port, "GET " + path, kOffer);
  }
  // The origin's end of an open WebSocket.
  Wire open(Wire& client) {
    client.send(offer());
    Wire server = origin.accept();
    seen = server.read_head();
    server.send(kSwitch);
    EXPECT_EQ(client.read_head(), kSwitch);
    return server;
  }

  const bool secure = GetParam() == Protocol::tls;
  Origin origin = secure ? Origin(make_server(origin_authority, "a.test")) : Origin();
  const std::uint16_t port = origin.port();
  std::string seen;
};

INSTANTIATE_TEST_SUITE_P(Both, UpgradeTest, testing::Values(Protocol::http, Protocol::tls),
                         [](const auto& test) { return test.param == Protocol::tls ? "Tls" : "Plain"; });

TEST_P(UpgradeTest, InjectsIntoTheHandshakeAndCarriesAPingAndALargeFrame) {
  Wire client = connect();
  Wire server = open(client);
  EXPECT_THAT(seen, AllOf(HasSubstr("x-api-key: sk-real-secret\r\n"), HasSubstr("Sec-WebSocket-Key: "),
                          HasSubstr("Upgrade: WebSocket\r\nConnection: Upgrade\r\n")));
  client.send(kPing);
  EXPECT_EQ(server.read(kPing.size()), kPing);
  server.send(kPong);
  EXPECT_EQ(client.read(kPong.size()), kPong);

  const std::string length = four_bytes(0) + four_bytes(1 << 20);
  const std::string up = "\x82\xff" + length + four_bytes(0) + pattern(1 << 20);
  const std::string down = "\x82\x7f" + length + pattern(1 << 20);
  auto echo = std::async(std::launch::async, [&] {
    EXPECT_TRUE(server.read(up.size()) == up);
    server.send(down);
  });
  client.send(up);
  EXPECT_TRUE(client.read(down.size()) == down);
  echo.get();

  client.end_output();
  EXPECT_EQ(server.await_end(), Ending::clean);
  server.end_output();
  EXPECT_EQ(client.await_end(), Ending::clean);
  const FlowEvent event = record.await_event(Layer::http, Reason::allowed);
  EXPECT_EQ(event.status, 101);
  const std::string_view added = "x-api-key: sk-real-secret\r\nUpgrade: WebSocket\r\nConnection: Upgrade\r\n";
  EXPECT_EQ(event.bytes_out, seen.size() - added.size() + kPing.size() + up.size());
  EXPECT_EQ(event.bytes_in, kPong.size() + down.size());
}

TEST_P(UpgradeTest, MasksASecretThatComesBackAcrossTwoFrames) {
  Wire client = connect();
  Wire server = open(client);
  server.send(std::string("\x01\x07sk-real") + "\x80\x09-secret!!");
  EXPECT_THAT(client.read_through("!!"), Not(AnyOf(HasSubstr("sk-real"), HasSubstr("secret"))));
}

TEST_P(UpgradeTest, KeepsATunnelThatEitherSideHasHalfClosed) {
  for (const bool client_first : {true, false}) {
    Wire client = connect();
    Wire server = open(client);
    Wire& first = client_first ? client : server;
    Wire& second = client_first ? server : client;
    first.end_output();
    EXPECT_EQ(second.await_end(), Ending::clean);
    second.send(client_first ? kPong : kPing);
    second.end_output();
    EXPECT_EQ(first.await_end(), Ending::clean);
    EXPECT_EQ(first.rest(), client_first ? kPong : kPing);
  }
  record.await_event(Layer::http, Reason::allowed, 2);
}

TEST_P(UpgradeTest, PassesABreakOnInEitherDirection) {
  for (const bool by_client : {true, false}) {
    Wire client = connect();
    Wire server = open(client);
    (by_client ? client : server).reset();
    EXPECT_NE((by_client ? server : client).await_end(), Ending::clean);
    record.await_event(Layer::http, by_client ? Reason::client_gone : Reason::origin_failed);
  }
}

TEST_P(UpgradeTest, NeedsTheConsentOfTheRequestsOwnRule) {
  Wire client = connect();
  client.send(offer("/plain"));
  EXPECT_THAT(client.read_message().body, HasSubstr("upgrade-not-allowed"));
  EXPECT_EQ(record.await_event(Layer::http, Reason::upgrade_not_allowed).rule, "plain");
  client.send(request_for("a.test", port, "GET /socket", "Connection: upgrade\r\nUpgrade: SPDY/3.1\r\n"));
  EXPECT_THAT(client.read_message().body, HasSubstr("upgrade-not-allowed"));
  EXPECT_FALSE(origin.was_dialled());

  client.send(
      request_for("a.test", port, "GET /socket", "Connection: upgrade\r\nUpgrade: h2c, websocket\r\n"));
  EXPECT_THAT(origin.accept().read_head(), AllOf(HasSubstr("Upgrade: websocket\r\n"), Not(HasSubstr("h2c"))));
}

TEST_P(UpgradeTest, WithoutA101WhatFollowsIsJudgedAsARequest) {
  Wire client = connect();
  client.send(offer() + request_for("a.test", port, "GET /admin") + offer());
  Wire server = origin.accept();
  server.read_head();
  server.send("HTTP/1.1 200 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nContent-Length: 0\r\n\r\n");
  EXPECT_EQ(client.read_message().status(), 200);
  EXPECT_EQ(client.read_message().status(), 403);
  EXPECT_THAT(server.read_head(), StartsWith("GET /socket "));
}

TEST_P(UpgradeTest, RefusesA101ForAnotherProtocol) {
  for (const std::string upgrade : {"Upgrade: h2c\r\n", "Upgrade: websocket, h2c\r\n", ""}) {
    Wire client = connect();
    client.send(offer() + "early");
    Wire server = origin.accept();
    server.read_head();
    server.send("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\n" + upgrade + "\r\n");
    EXPECT_EQ(client.read_message().status(), 502);
    EXPECT_EQ(server.await_end(), Ending::reset);
    EXPECT_EQ(server.rest(), "");
  }
}

TEST_P(UpgradeTest, DeliversFramesThatShareAPacketWithTheHandshake) {
  Wire client = connect();
  client.send(offer() + kPing);
  Wire server = origin.accept();
  server.read_head();
  server.send(kSwitch + kPong);
  EXPECT_EQ(client.read(kSwitch.size() + kPong.size()), kSwitch + kPong);
  EXPECT_EQ(server.read(kPing.size()), kPing);
}

TEST_P(UpgradeTest, CutsATunnelWhoseConsentIsWithdrawn) {
  Wire client = connect();
  Wire server = open(client);
  configure();
  server.send(kPong);
  EXPECT_EQ(client.read(kPong.size()), kPong);
  configuration.policy.egress[0].upgrade.clear();
  configure();
  EXPECT_EQ(client.await_end(), Ending::reset);
  EXPECT_EQ(server.await_end(), Ending::reset);
}

TEST_P(UpgradeTest, DialsNoPrivateAddress) {
  Wire allowed = connect();
  const Wire server = open(allowed);
  configuration.policy.egress[0].allow_addresses.clear();
  configure();
  Wire client = connect();
  client.send(offer());
  EXPECT_THAT(client.read_message().body, HasSubstr("private-address"));
  EXPECT_FALSE(origin.was_dialled());
}

}  // namespace
}  // namespace postern::rig
