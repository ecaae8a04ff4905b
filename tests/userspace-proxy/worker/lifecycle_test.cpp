// New configurations, drains, restarts, and an agent that comes and goes.
#include <gmock/gmock.h>

#include <atomic>

#include "tests/userspace-proxy/rig/bench.hpp"

namespace postern::rig {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

struct Connection {
  Wire client;
  Wire server;

  void expect_alive() {
    server.send("1\r\nx\r\n");
    EXPECT_EQ(client.read(6), "1\r\nx\r\n");
  }
  void expect_cut() {
    EXPECT_EQ(client.await_end(), Ending::reset);
    EXPECT_EQ(server.await_end(), Ending::reset);
  }
};

struct LifecycleTest : testing::Test, Bench {
  Connection relayed(const std::string& host, bool passed = false) {
    Wire client = dial(host, port);
    const std::string first = passed ? client_hello(host) : "x";
    client.send(first);
    Wire server = origin.accept();
    server.read(first.size());
    return {std::move(client), std::move(server)};
  }
  Connection streaming(const std::string& host, std::string_view line = "GET /") {
    Wire client = dial(host, port);
    client.send(request_for(host, port, line));
    Wire server = origin.accept();
    server.read_head();
    server.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n");
    client.read_head();
    return {std::move(client), std::move(server)};
  }
  static Connection finished(Connection stream) {
    stream.server.send("0\r\n\r\n");
    stream.client.read(5);
    return stream;
  }

  Origin origin;
  const std::uint16_t port = origin.port();
  const EgressRule http_rule = injecting("a.test", port, Protocol::http);
};

TEST_F(LifecycleTest, ServesNothingBeforeItsFirstConfiguration) {
  start_worker();
  EXPECT_EQ(agent().channel().receive(kTimeout).type, MessageType::wake);
  Wire early = dial({Address::parse("192.0.2.1").value(), 53});
  early.send(two_bytes(dns_query("a.test").size()) + dns_query("a.test"));
  EXPECT_NE(agent().request(MessageType::configure, "{}\n"), "");
  EXPECT_EQ(record.reader().counters().connections, 0);
  allow({http_rule});
  EXPECT_EQ(read_dns_reply(early.read(static_cast<std::uint8_t>(early.read(2)[1]))).answers, 1);
}

TEST_F(LifecycleTest, CutsTheFlowsOfARemovedHostAndNoOthers) {
  for (const Protocol protocol : {Protocol::tcp, Protocol::tls, Protocol::http}) {
    const auto open = [&](const char* host) {
      return protocol == Protocol::http ? streaming(host) : relayed(host, protocol == Protocol::tls);
    };
    allow({rule_for("a.test", port, protocol), rule_for("b.test", port, protocol)});
    Connection removed = open("a.test");
    Connection kept = open("b.test");
    const std::size_t before = record.events().size();
    allow({rule_for("b.test", port, protocol)});
    ASSERT_EQ(record.events().size(), before + 1);
    EXPECT_EQ(record.events().back().reason, Reason::policy_changed);
    EXPECT_EQ(record.events().back().rule, "rule for a.test");
    removed.expect_cut();
    kept.expect_alive();
    allow({});
  }
}

TEST_F(LifecycleTest, CutsARequestThatIsNoLongerAllowedAndNoOtherOfItsHost) {
  allow({http_rule});
  Connection removed = streaming("a.test", "GET /old");
  Connection kept = streaming("a.test", "GET /new");
  EgressRule narrowed = http_rule;
  narrowed.http = {{.paths = {"/new"}}};
  allow({narrowed});
  removed.expect_cut();
  kept.expect_alive();
}

TEST_F(LifecycleTest, CutsAPassedConnectionThatMustNowBeInspected) {
  allow({rule_for("a.test", port)});
  Connection passed = relayed("a.test", true);
  allow({injecting("a.test", port)});
  passed.expect_cut();
}

TEST_F(LifecycleTest, CutsWhatLeadsToAnAddressThatIsNoLongerAllowed) {
  std::vector<EgressRule> rules{http_rule, rule_for("b.test", port, Protocol::tcp)};
  allow(rules);
  Connection stream = streaming("a.test");
  Connection relay = relayed("b.test");
  Connection pooled = finished(streaming("a.test"));
  for (EgressRule& rule : rules) rule.allow_addresses.clear();
  allow(rules);
  stream.expect_cut();
  relay.expect_cut();
  EXPECT_EQ(pooled.server.await_end(), Ending::reset);
}

TEST_F(LifecycleTest, ARequestThatIsStillDiallingGoesOutUnderTheNewSettings) {
  Origin secure(make_server(origin_authority, "a.test"));
  allow({injecting("a.test", secure.port())});
  Wire client = dial_tls("a.test", secure.port());
  client.send(request_for("a.test", secure.port()));
  await("the dial", [&] { return secure.was_dialled(); });
  configuration.credentials["model"].value = Secret("rotated");
  configure();
  EXPECT_THROW(secure.accept(), Error);
  EXPECT_THAT(secure.accept().read_head(), HasSubstr("x-api-key: rotated\r\n"));
}

TEST_F(LifecycleTest, TheNextRequestOnAnOpenConnectionUsesARotatedSecret) {
  allow({http_rule});
  Connection open = finished(streaming("a.test"));
  configuration.credentials["model"].value = Secret("rotated");
  configure();
  open.client.send(request_for("a.test", port));
  EXPECT_THAT(open.server.read_head(), HasSubstr("x-api-key: rotated\r\n"));
}

TEST_F(LifecycleTest, ARefusedConfigurationChangesNothing) {
  allow({http_rule});
  Connection stream = streaming("a.test");
  const Configuration good = configuration;
  const auto expect_refusal = [&](const char* cause) {
    EXPECT_THAT([&] { allow({injecting("b.test", port)}); }, ThrowsMessage<Error>(HasSubstr(cause)));
    configuration = good;
    stream.expect_alive();
  };
  configuration.credentials["model"].value = Secret("two\r\nlines");
  expect_refusal("\"model\" holds a line break");
  configuration.authority_key = Secret(origin_authority.key);
  expect_refusal("CA key");
  configuration.upstream_authorities = "not PEM";
  expect_refusal("upstream authorities");
  EXPECT_THAT(agent().request(MessageType::spawn), HasSubstr("only configure, drain and wake"));
  EXPECT_EQ(agent().request(MessageType::wake), "");
  EXPECT_EQ(ask("b.test").code, Rcode::no_such_name);
}

TEST_F(LifecycleTest, ADrainingWorkerFinishesItsFlowsBesideItsReplacement) {
  allow({http_rule, rule_for("b.test", port, Protocol::tcp), rule_for("*.new.test", port)});
  Connection stream = streaming("a.test");
  Connection relay = relayed("b.test");
  Connection idle = finished(streaming("a.test"));
  Wire dns = dial({Address::parse("192.0.2.1").value(), 53});
  await("the DNS connection", [&] { return record.reader().counters().connections == 4; });
  start_worker(1);
  const Address late = resolve("late.new.test");

  ASSERT_EQ(agent(0).request(MessageType::drain), "");
  for (Wire* closed : {&idle.client, &idle.server, &dns}) EXPECT_EQ(closed->await_end(), Ending::clean);
  configure();
  EXPECT_NE(resolve("other.new.test"), late);
  EXPECT_EQ(resolve("late.new.test"), late);
  streaming("a.test").expect_alive();
  stream.expect_alive();
  relay.expect_alive();

  configuration.policy.egress = {http_rule};
  ASSERT_EQ(agent(0).request(MessageType::configure, encode(configuration).reveal()), "");
  relay.expect_cut();
  EXPECT_FALSE(has_exited(0));
  EXPECT_EQ(finished(std::move(stream)).client.await_end(), Ending::clean);
  await("the old worker's exit", [&] { return has_exited(0); });
  EXPECT_EQ(record.reader().open_flows(0), 0);
}

TEST_F(LifecycleTest, ADrainWaitsForTheFirstRequestOfANewConnection) {
  allow({http_rule});
  Wire client = dial("a.test", port);
  client.send("GET");
  await("the connection", [&] { return record.reader().counters().connections == 1; });
  const Wire silent = dial("a.test", port);
  await("the silent connection", [&] { return record.reader().counters().connections == 2; });
  ASSERT_EQ(agent().request(MessageType::drain), "");
  client.send(request_for("a.test", port).substr(3));
  Wire server = origin.accept();
  server.send(reply_with("ok"));
  EXPECT_THAT(client.read_message().head, HasSubstr("Connection: close"));
  await("the exit", [&] { return has_exited(); });
}

TEST_F(LifecycleTest, NamesAndCountersOutliveAWorker) {
  allow({rule_for("*.test", port, Protocol::tcp)});
  resolve("b.test");
  const Endpoint cached{resolve("a.test"), port};
  const Connection lost = relayed("a.test");
  EXPECT_EQ(record.reader().open_flows(0), 1);
  kill_worker();

  Wire client = dial(cached);
  configure();
  origin.accept().send("back");
  EXPECT_EQ(client.read(4), "back");
  EXPECT_EQ(resolve("a.test"), cached.address);
  EXPECT_EQ(record.reader().counters().connections, 2);
  EXPECT_EQ(record.reader().counters().names, 2);
}

TEST_F(LifecycleTest, WakesTheAgentAfterAnEventAndOnEachNewConnection) {
  configure();
  ask("denied.test");
  EXPECT_EQ(agent().channel().receive(kTimeout).type, MessageType::wake);
  EXPECT_EQ(record.events().size(), 1);

  Channel replaced = std::move(agent().channel());
  agent().connect();
  EXPECT_EQ(agent().channel().receive(kTimeout).type, MessageType::wake);
  EXPECT_THAT([&] { replaced.receive(kTimeout); }, ThrowsMessage<Error>(HasSubstr("closed")));
}

TEST_F(LifecycleTest, ServesOnWhileTheAgentIsDeafAwayOrGarbled) {
  allow({http_rule});
  // Commands whose answers are never read, until the worker stops taking them.
  for (Channel& channel = agent().channel(); channel.flush();) {
    for (int i = 0; i < 1000; ++i) channel.enqueue(MessageType::spawn, {});
  }
  streaming("a.test").expect_alive();
  agent().hang_up();
  streaming("a.test").expect_alive();
  agent().connect();
  ASSERT_EQ(::write(agent().channel().fd(), "nonsense", 8), 8);
  streaming("a.test").expect_alive();
  agent().connect();
  allow({});
  EXPECT_EQ(ask("a.test").code, Rcode::no_such_name);
}

TEST_F(LifecycleTest, ObeysDuringAFloodOfQueriesAndConnections) {
  allow({http_rule});
  std::atomic<bool> flooding = true;
  auto queries = std::async(std::launch::async, [&] {
    Wire socket(bind_loopback(SOCK_DGRAM));
    socket.connect(udp_listener());
    for (const std::string query = dns_query("denied.test"); flooding;) socket.send(query);
  });
  auto connections = std::async(std::launch::async, [&] {
    while (flooding) dial(Endpoint{}, 0).reset();
  });
  EXPECT_NO_THROW(await("the flood", [&] { return record.reader().counters().denials > 5000; }));
  EXPECT_NO_THROW(allow({}));
  flooding = false;
  queries.get();
  connections.get();
}

}  // namespace
}  // namespace postern::rig
