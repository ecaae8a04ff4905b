// What the passing of time ends, and what it does not, with the worker's clock put forward.
#include "tests/userspace-proxy/rig/faults.hpp"
#include "tests/userspace-proxy/worker/http2_scene.hpp"

namespace postern::rig {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

struct ClockTest : testing::Test, FastClock, Http2Scene {};

TEST_F(ClockTest, AReplyMayBeLateAndAStreamSilentOrAnHourLong) {
  Wire old_client = dial_tls("a.test", port);
  old_client.send(request_for("a.test", port));
  Wire old_server = origin.accept();
  old_server.read_head();
  Http2Peer client = connect();
  client.send_head(1, request(), true);
  Http2Peer server = accept_http2();
  server.await_head(1);
  server.sync();
  configuration.limits.handshake_seconds = 100;
  configure();

  // Each time, a connection that says nothing runs into its deadline, so the worker has seen the time pass.
  const auto let_pass = [&](int seconds) {
    const std::uint64_t before = record.reader().counters().connections;
    Wire mute = dial("a.test", port);
    await("its admission", [&] { return record.reader().counters().connections > before; });
    ask("a.test");
    skip(std::chrono::seconds(seconds));
    EXPECT_EQ(mute.await_end(), Ending::reset);
  };
  let_pass(150);
  old_server.send("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n");
  server.send_head(1, kOk + Headers{{"content-type", "text/event-stream"}});
  for (int seconds = 0; seconds <= 3600; seconds += 300) {
    old_server.send("9\r\ndata: 1\n\n\r\n");
    server.send_body(1, "data: 1\n\n");
    EXPECT_THAT(old_client.read_through("\n\n"), HasSubstr("data: 1"));
    EXPECT_EQ(client.await_body(1, 9), "data: 1\n\n");
    let_pass(300);
  }
  old_server.send("0\r\n\r\n");
  server.send_body(1, "", true);
  EXPECT_GE(record.await_event(Layer::http, Reason::allowed, 2).duration_ms, 3'600'000);
}

TEST_F(ClockTest, AClientThatClosedBeforeASilentOriginSpokeIsGivenUp) {
  Wire client = dial_tls("a.test", port);
  client.send(request_for("a.test", port));
  client.end_output();
  Wire server = origin.accept();
  server.read_head();
  skip(std::chrono::seconds(5));
  EXPECT_EQ(server.await_end(), Ending::reset);
  record.await_event(Layer::http, Reason::client_gone);
}

TEST_F(ClockTest, ARefusedUploadIsDiscardedForAWhileBeforeItsStreamIsReset) {
  Http2Peer client = connect();
  client.send_head(1, request("TRACE"));
  client.send_body(1, pattern(1 << 20));
  EXPECT_EQ(client.await_end(1).field(":status"), "403");
  skip(std::chrono::seconds(5));
  EXPECT_EQ(client.await_reset(1), kNoError);
}

TEST_F(ClockTest, APostAvoidsAConnectionThatTheOriginIsAboutToClose) {
  Wire client = dial_tls("a.test", port);
  const std::string post = request_for("a.test", port, "POST /");
  const std::string reply = "HTTP/1.1 204 No Content\r\nKeep-Alive: timeout=30, max=9\r\n\r\n";
  client.send(post);
  Wire server = origin.accept();
  for (const bool is_last : {false, true}) {
    server.read_head();
    server.send(reply);
    client.read_head();
    if (is_last) skip(std::chrono::seconds(30));
    client.send(post);
  }
  EXPECT_THAT(origin.accept().read_head(), StartsWith("POST / "));
  EXPECT_EQ(server.await_end(), Ending::clean);
  EXPECT_EQ(server.rest(), "");
}

TEST_F(ClockTest, AnOriginThatSendsNoSettingsGets502) {
  offer_http2(origin);
  Wire client = dial_tls("a.test", port);
  client.send(request_for("a.test", port));
  Wire server = origin.accept();
  server.read_head();  // of the preface
  skip(std::chrono::seconds(30));
  EXPECT_THAT(client.read_message().body, HasSubstr("no HTTP/2 settings"));
}

TEST_F(ClockTest, AProxyGetsANameWhoseLookupGoesUnansweredAndMustAnswerItself) {
  const Descriptor silent = bind_loopback(SOCK_DGRAM);
  Origin parent;
  configuration.resolver.servers = {endpoint_of(silent.get())};
  configuration.proxy = ParentProxy{.host = "127.0.0.1", .port = parent.port(), .resolves = true};
  allow({rule_for("far.test", 22, Protocol::tcp)});
  const Wire client = dial("far.test", 22);
  await_readable(silent.get());
  ask("far.test");  // the worker has had a turn
  skip(std::chrono::seconds(3));
  Wire tunnel = parent.accept();
  EXPECT_EQ(tunnel.read_head(), "CONNECT far.test:22 HTTP/1.1\r\nHost: far.test:22\r\n\r\n");
  skip(std::chrono::seconds(30));
  EXPECT_THAT(record.await_event(Layer::tcp, Reason::proxy_failed).detail, HasSubstr("in time"));
}

// The parameters are the type of query that gets no usable answer, and what it gets.
struct HalfAnsweredTest : testing::TestWithParam<std::tuple<std::uint16_t, OutsideResolver::Flaw>>,
                          FastClock,
                          Bench {};

INSTANTIATE_TEST_SUITE_P(Each, HalfAnsweredTest,
                         testing::Combine(testing::Values(kA, kAaaa),
                                          testing::Values(OutsideResolver::Flaw::silent,
                                                          OutsideResolver::Flaw::malformed,
                                                          OutsideResolver::Flaw::failing)));

TEST_P(HalfAnsweredTest, BehindAProxyTheOtherFamilysAnswerIsJudged) {
  const auto [type, flaw] = GetParam();
  const Address answered = Address::parse(type == kA ? "::1" : "127.0.0.1").value();
  Origin parent;
  configuration.proxy = ParentProxy{.host = "127.0.0.1", .port = parent.port(), .resolves = true};
  for (const bool permitted : {false, true}) {
    OutsideResolver outside;
    outside.set("far.test", {"127.0.0.1", "::1"}, 0);
    outside.spoil(type, flaw);
    configuration.resolver.servers = {outside.endpoint()};
    EgressRule rule = rule_for("far.test", 22, Protocol::tcp);
    rule.allow_addresses.assign(permitted ? 1 : 0, Cidr::of(answered));
    allow({rule});
    const Wire client = dial("far.test", 22);
    await("both queries", [&] { return outside.handled() >= 2; });
    for (int turn = 0; turn < 2; ++turn) ask("far.test");
    skip(std::chrono::seconds(3));
    if (permitted) {
      EXPECT_THAT(parent.accept().read_head(), StartsWith("CONNECT far.test:22 "));
    } else {
      EXPECT_EQ(record.await_event(Layer::tcp, Reason::private_address).address, answered);
      EXPECT_FALSE(parent.was_dialled());
    }
  }
}

}  // namespace
}  // namespace postern::rig
