// The worker under its confinement: every path still works, and its memory and descriptors can run out.
#include <gmock/gmock.h>

#include <list>

#include "tests/userspace-proxy/confinement/confined_scene.hpp"
#include "tests/userspace-proxy/rig/http2.hpp"
#include "userspace-proxy/process/memory_reserve.hpp"

namespace postern::rig {
namespace {

using testing::HasSubstr;

// As in the template, it must come before any use of OpenSSL.
const bool kReserveKept = (proxy::keep_memory_reserve(), true);

TEST_F(ConfinedWorkerTest, ResolvesInspectsRelaysAndDrains) {
  start(64);
  OutsideResolver outside;
  outside.set("real.test", {"127.0.0.1"}, 60);
  configuration.resolver.servers = {outside.endpoint()};
  Origin secure(make_server(origin_authority, "real.test"));
  allow({injecting("real.test", secure.port()), rule_for("real.test", port, Protocol::tcp)});

  Wire client = dial_tls("real.test", secure.port());
  client.send(request_for("real.test", secure.port()));
  Wire server = secure.accept();
  EXPECT_THAT(server.read_head(), HasSubstr(kSecret));
  server.send(reply_with("ok"));
  EXPECT_EQ(client.read_message().body, "ok");

  Wire relayed = dial("real.test", port);
  origin.accept().send("hello");
  EXPECT_EQ(relayed.await_end(), Ending::clean);
  EXPECT_EQ(relayed.rest(), "hello");
  relayed.end_output();
  EXPECT_EQ(agent().request(MessageType::drain), "");
  EXPECT_EQ(worker->wait(), 0);
}

TEST_F(ConfinedWorkerTest, ASlowReaderOfAHugeReplyCostsNoMemory) {
  start(8);
  allow({rule_for("a.test", port, Protocol::http)});
  Wire client = dial("a.test", port);
  client.send(request_for("a.test", port));
  Wire server = origin.accept();
  server.read_head();
  const std::string block = pattern(1 << 20);
  constexpr std::size_t kBlocks = 2048;
  auto sending = std::async(std::launch::async, [&] {
    server.send(fmt::format("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", kBlocks * block.size()));
    for (std::size_t i = 0; i < kBlocks; ++i) server.send(block);
  });
  client.read_head();
  // Nothing is read until the worker has stopped taking more.
  std::uint64_t taken = 0;
  int unchanged = 0;
  await("backpressure", [&] {
    const std::uint64_t now = record.reader().counters().bytes_in;
    unchanged = std::exchange(taken, now) == now ? unchanged + 1 : 0;
    return unchanged > 100;
  });
  EXPECT_LT(taken, kBlocks * block.size() / 2);
  for (std::size_t i = 0; i < kBlocks; ++i) ASSERT_TRUE(client.read(block.size()) == block);
  sending.get();
  EXPECT_EQ(record.reader().counters().denials, 0);
}

struct ConfinedHttp2Test : ConfinedWorkerTest {
  Headers request() const {
    return {{":method", "GET"},
            {":scheme", "http"},
            {":authority", fmt::format("a.test:{}", port)},
            {":path", "/"}};
  }
};

TEST_F(ConfinedHttp2Test, AHugeReplyToAReaderWithASmallWindowCostsNoMemory) {
  start(16);
  allow({rule_for("a.test", port, Protocol::http)});
  Http2Peer client(dial("a.test", port), Http2Peer::Role::client);
  client.send_head(1, request(), true);
  Http2Peer server(origin.accept(), Http2Peer::Role::origin);
  server.send_head(server.await_request(), {{":status", "200"}});
  const std::string block = pattern(1 << 20);
  constexpr std::size_t kBlocks = 1100;  // more than the connection's first window
  auto sending = std::async(std::launch::async, [&] {
    for (std::size_t i = 0; i < kBlocks; ++i) server.send_body(1, block);
  });
  for (std::size_t i = 0; i < kBlocks; ++i) ASSERT_TRUE(client.await_body(1, block.size()) == block);
  sending.get();
  EXPECT_EQ(record.reader().counters().denials, 0);
}

TEST_F(ConfinedHttp2Test, ShedsStreamsThatNobodyReadsAtItsMemoryLimit) {
  start(8);
  allow({rule_for("a.test", port, Protocol::http)});
  Http2Peer client(dial("a.test", port), Http2Peer::Role::client);
  for (std::uint32_t stream = 1; stream < 200; stream += 2) client.send_head(stream, request(), true);
  Http2Peer server(origin.accept(), Http2Peer::Role::origin);
  server.await_head(199);
  // A head that came while memory was short would end the whole connection.
  for (std::uint32_t stream = 1; stream < 200; stream += 2) server.send_head(stream, {{":status", "200"}});
  server.sync();
  for (std::uint32_t stream = 1; record.reader().counters().denials == 0; stream += 2) {
    ASSERT_LT(stream, 200);
    server.send_body(stream, pattern(server.window(stream)));
    server.sync();
  }
  record.await_event(Layer::http, Reason::memory_limit);
  client.wire().reset();
  server.wire().reset();
  // The worker may have dialled the first origin again, for requests that it then gave up.
  Origin second;
  allow({rule_for("a.test", second.port(), Protocol::http)});
  expect_service(second);
}

TEST_F(ConfinedHttp2Test, SurvivesHeadsThatUnpackToMoreThanItsMemory) {
  start(8);
  allow({rule_for("a.test", port, Protocol::http)});
  Http2Peer client(dial("a.test", port), Http2Peer::Role::client);
  // No refusal can end, and each head after the first unpacks from under 100 bytes to 60 KB.
  std::string frames = frame(FrameType::settings, 0, 0, std::string("\0\4", 2) + four_bytes(0));
  const std::string start =
      encode_fields({{":method", "TRACE"}, {":scheme", "http"}, {":authority", "a"}, {":path", "/"}});
  std::string entry = encode_fields({{"x", std::string(4000, 'x')}});
  entry[0] = '\x40';
  for (std::uint32_t stream = 1; stream < 800; stream += 2) {
    frames +=
        frame(FrameType::headers, 5, stream, start + std::exchange(entry, {}) + std::string(15, '\xbe'));
  }
  ::send(client.wire().fd(), frames.data(), frames.size(), MSG_NOSIGNAL);
  record.await_event(Layer::http, Reason::memory_limit);
  client.wire().reset();
  configure();
  expect_service();
}

TEST_F(ConfinedWorkerTest, ReadsAnLfsBatchCallOfManyValuesInLittleMemory) {
  start(4);
  EgressRule rule = rule_for("a.test", port, Protocol::http);
  rule.git = {.fetch = {"acme/app"}};
  allow({rule});
  std::string body = R"({"operation":"upload","objects":[0)";
  while (body.size() < 260000) body += ",0";
  body += "]}";
  Wire client = dial("a.test", port);
  client.send(
      request_for("a.test", port, "POST /acme/app.git/info/lfs/objects/batch",
                  fmt::format("Content-Type: application/json\r\nContent-Length: {}\r\n", body.size())) +
      body);
  EXPECT_THAT(client.read_message().body, HasSubstr("git-not-allowed"));
}

TEST_F(ConfinedWorkerTest, ShedsFlowsAtItsMemoryLimitAndRecovers) {
  start(4);
  configuration.limits.header_bytes = 200000;
  configuration.limits.handshake_seconds = 600;
  allow({rule_for("a.test", port, Protocol::http)});
  const Endpoint target{resolve("a.test"), port};
  const std::string unfinished = "GET / HTTP/1.1\r\nX: " + std::string(190000, 'x');
  std::list<Wire> hoard;
  while (record.reader().counters().denials == 0) {
    ASSERT_LT(hoard.size(), 900);
    ::send(hoard.emplace_back(dial(target)).fd(), unfinished.data(), unfinished.size(), MSG_NOSIGNAL);
    ask("a.test");
  }
  await("the reason",
        [&] { return std::ranges::count(record.events(), Reason::memory_limit, &FlowEvent::reason) > 0; });
  for (Wire& wire : hoard) {
    wire.end_output();
    wire.await_end();
  }
  expect_service();
}

TEST_F(ConfinedWorkerTest, RefusesConnectionsAndHearsTheAgentWithNoDescriptorLeft) {
  start(64, 48);
  allow({rule_for("a.test", port, Protocol::http)});
  std::list<Wire> hoard;
  for (int i = 0; i < 48; ++i) hoard.push_back(dial("a.test", port));
  EXPECT_EQ(hoard.back().await_end(), Ending::reset);
  EXPECT_THAT(record.await_event(Layer::tcp, Reason::connection_limit).detail, HasSubstr("descriptor"));
  hoard.front().send(request_for("a.test", port));
  EXPECT_EQ(hoard.front().read_message().status(), 503);
  agent().connect();
  configure();

  const std::string status = fmt::format("/proc/{}/status", worker->pid());
  await("the worker to sleep", [&] { return read_text(status).find("(sleeping)") != std::string::npos; });
  for (Wire& wire : hoard) {
    wire.end_output();
    wire.await_end();
  }
  expect_service();
}

}  // namespace
}  // namespace postern::rig
