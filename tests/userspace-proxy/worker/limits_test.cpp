// Each limit refuses with its reason, and lets through what is within it.
#include <gmock/gmock.h>

#include "tests/userspace-proxy/rig/bench.hpp"

namespace postern::rig {
namespace {

using testing::HasSubstr;

struct LimitsTest : testing::Test, Bench {
  void serve() { allow({rule_for("a.test", port, Protocol::http), injecting("*.tls.test", port)}); }
  std::string request(std::string_view fields = {}) const {
    return request_for("a.test", port, "GET /", fields);
  }

  Limits& limits = configuration.limits;
  Origin origin;
  const std::uint16_t port = origin.port();
};

TEST_F(LimitsTest, Connections) {
  limits.connections = 2;
  serve();
  Wire first = dial("a.test", port);
  const Wire second = dial("a.test", port);
  EXPECT_EQ(dial("a.test", port).await_end(), Ending::reset);
  EXPECT_EQ(record.await_event(Layer::tcp, Reason::connection_limit).host, "a.test");

  first.end_output();
  first.await_end();
  Wire third = dial("a.test", port);
  third.send(request());
  EXPECT_EQ(origin.accept().read_head(), request());
}

TEST_F(LimitsTest, Streams) {
  limits.streams = 1;
  serve();
  Wire first = dial("a.test", port);
  first.send(request());
  Wire server = origin.accept();
  server.read_head();
  Wire second = dial("a.test", port);
  second.send(request());
  EXPECT_EQ(second.read_message().status(), 503);
  EXPECT_EQ(record.await_event(Layer::http, Reason::stream_limit).verdict, Verdict::deny);

  server.send(reply_with("ok"));
  first.read_message();
  second.send(request());
  EXPECT_EQ(server.read_head(), request());
}

TEST_F(LimitsTest, HeaderBytes) {
  const std::string fitting = request("X: " + std::string(1000, 'x') + "\r\n");
  limits.header_bytes = fitting.size();
  serve();
  Wire client = dial("a.test", port);
  client.send(fitting);
  Wire server = origin.accept();
  EXPECT_EQ(server.read_head(), fitting);
  server.send("HTTP/1.1 200 OK\r\nX: " + std::string(2000, 'x'));
  EXPECT_THAT(client.read_message().body, HasSubstr("too large"));

  client.send(request("X: " + std::string(1001, 'x') + "\r\n"));
  EXPECT_EQ(client.read_message().status(), 431);
  EXPECT_EQ(record.await_event(Layer::http, Reason::header_limit).verdict, Verdict::deny);
}

TEST_F(LimitsTest, HandshakeSecondsBindHandshakesAndHeadsButNoSilenceAfterThem) {
  serve();
  Wire idle = dial("a.test", port);
  Wire waiting = dial("a.test", port);
  waiting.send(request());
  Wire server = origin.accept();
  server.read_head();
  limits.handshake_seconds = 1;
  configure();

  const std::string hello = client_hello("x.tls.test");
  Wire silent = dial("x.tls.test", port);
  Wire stalled = dial("x.tls.test", port);
  ::send(stalled.fd(), hello.data(), hello.size(), MSG_NOSIGNAL);
  Wire slow = dial("a.test", port);
  slow.send("GET / HT");
  Wire query = dial({Address::parse("192.0.2.1").value(), 53});
  EXPECT_EQ(silent.await_end(), Ending::reset);
  stalled.await_end();
  EXPECT_EQ(query.await_end(), Ending::clean);
  EXPECT_THAT(slow.read_message().body, HasSubstr("handshake-timeout"));
  EXPECT_EQ(record.await_event(Layer::tls, Reason::handshake_timeout, 2).verdict, Verdict::deny);

  server.send("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\no");
  waiting.read_head();
  dial("x.tls.test", port).await_end();
  server.send("k");
  EXPECT_EQ(waiting.read(2), "ok");
  idle.send(request());
  EXPECT_EQ(server.read_head(), request());
}

TEST_F(LimitsTest, HandshakeSecondsBindTheOriginToo) {
  allow({injecting("a.test", port)});
  Wire client = dial_tls("a.test", port);
  limits.handshake_seconds = 1;
  configure();
  client.send(request());
  EXPECT_EQ(client.read_message().status(), 502);
}

TEST_F(LimitsTest, NamesCountOnlyWildcardsAndOutliveAWorker) {
  limits.names = 2;
  serve();
  const Address first = resolve("1.tls.test");
  resolve("2.tls.test");
  kill_worker();
  configure();
  EXPECT_EQ(ask("3.tls.test").code, Rcode::server_failure);
  EXPECT_EQ(record.await_event(Layer::dns, Reason::name_limit).host, "3.tls.test");
  EXPECT_EQ(resolve("1.tls.test"), first);
  EXPECT_EQ(ask("a.test").answers, 1);
}

TEST_F(LimitsTest, EventsPastTheBurstAreCountedAndNotRecorded) {
  limits.events = 1;
  serve();
  for (int i = 0; i < 500; ++i) ask(fmt::format("n{}.denied.test", i));
  const std::size_t recorded = record.events().size();
  EXPECT_GE(recorded, 10);
  EXPECT_LT(recorded, 500);
  EXPECT_EQ(record.reader().counters().denials, 500);
  EXPECT_EQ(record.reader().counters().events_dropped, 500 - recorded);
  ask("a.test");
  EXPECT_EQ(record.events().back().host, "a.test");
}

}  // namespace
}  // namespace postern::rig
