// The windows that a confined worker offers, as its peers see them: small at first, and large for a flow
// that moves. A path carries one window in each round trip.
#include <linux/tcp.h>
#include <netinet/in.h>

#include "tests/userspace-proxy/confinement/confined_scene.hpp"
#include "tests/userspace-proxy/rig/http2.hpp"

namespace postern::rig {
namespace {

struct WindowsTest : ConfinedWorkerTest {
  // More than SO_RCVBUF can give with the usual net.core.rmem_max.
  static constexpr std::size_t kLarge = 1 << 20;

  WindowsTest() { start(64); }

  static std::size_t offered_to(const Wire& sender) {
    tcp_info info{};
    socklen_t size = sizeof info;
    check(::getsockopt(sender.fd(), IPPROTO_TCP, TCP_INFO, &info, &size), "ask for the window");
    return info.tcpi_snd_wnd;
  }

  void pass_until_offered(Wire& from, Wire& to, std::size_t window) {
    await("the window to grow", [&] {
      from.send(block);
      EXPECT_TRUE(to.read(block.size()) == block);
      return offered_to(from) >= window;
    });
  }

  Headers request() const {
    return {{":method", "PUT"},
            {":scheme", "http"},
            {":authority", fmt::format("a.test:{}", port)},
            {":path", "/"}};
  }

  const std::string block = pattern(128 << 10);
};

TEST_F(WindowsTest, GrowForARelayedConnectionInBothDirections) {
  allow({rule_for("a.test", port, Protocol::tcp)});
  Wire client = dial("a.test", port);
  Wire server = origin.accept();
  EXPECT_LT(std::max(offered_to(client), offered_to(server)), 65536);
  pass_until_offered(server, client, kLarge);
  pass_until_offered(client, server, kLarge / 4);
}

TEST_F(WindowsTest, AreTakenFromIdleConnectionsWhichStillWork) {
  configuration.limits.memory_mib = 64;  // the first window can reach 1 MiB, of which half is payload
  allow({rule_for("a.test", port, Protocol::tcp)});
  std::vector<std::pair<Wire, Wire>> connections;
  for (int opened = 0; opened < 16; ++opened) {
    Wire dialled = dial("a.test", port);
    auto& [client, server] = connections.emplace_back(std::move(dialled), origin.accept());
    for (int step = 0; step < 10; ++step) pass_until_offered(server, client, 0);
  }
  for (auto* connection : {&connections.back(), &connections.front()})
    pass_until_offered(connection->second, connection->first, kLarge / 5);
}

TEST_F(WindowsTest, GrowForAnHttp2Reply) {
  allow({rule_for("a.test", port, Protocol::http)});
  Http2Peer client(dial("a.test", port), Http2Peer::Role::client);
  client.send_head(1, request(), true);
  Http2Peer server(origin.accept(), Http2Peer::Role::origin);
  server.send_head(server.await_request(), {{":status", "200"}});
  server.sync();
  EXPECT_THAT(server.window(1), testing::AllOf(testing::Ge(kLarge), testing::Le(2 * kLarge)));
  await("the window to grow", [&] {
    server.send_body(1, block);
    EXPECT_TRUE(client.await_body(1, block.size()) == block);
    server.sync();
    return std::cmp_greater(server.window(1), 4 * kLarge);
  });
}

TEST_F(WindowsTest, OpenAgainForAnUploadThatBeganBeforeTheSettingsCame) {
  allow({rule_for("a.test", port, Protocol::http)});
  Wire client = dial("a.test", port);
  // This is little of the 65,535 bytes that a stream has by default, and all but one of what it gets.
  client.send("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(FrameType::settings, 0, 0) +
              headers_frame(1, request(), false) + frame(FrameType::data, 0, 1, block.substr(0, 16384)) +
              frame(FrameType::data, 0, 1, block.substr(0, 16383)));
  Http2Peer server(origin.accept(), Http2Peer::Role::origin);
  server.await_body(1, 32767);
  client.send(frame(FrameType::settings, 1, 0));
  EXPECT_NO_THROW(client.read_through(frame(FrameType::window_update, 0, 1, four_bytes(32767))));
}

}  // namespace
}  // namespace postern::rig
