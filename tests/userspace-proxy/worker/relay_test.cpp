// Connections that the worker passes or relays unread.
#include <gtest/gtest.h>

#include "tests/userspace-proxy/rig/bench.hpp"

namespace postern::rig {
namespace {

struct RelayTest : testing::Test, Bench {
  Origin origin;
  const std::uint16_t port = origin.port();
};

TEST_F(RelayTest, PassesTlsAndTheClientSeesTheOriginsCertificate) {
  Origin secure(make_server(origin_authority, "a.test"));
  allow({rule_for("a.test", secure.port())});
  Wire client = dial("a.test", secure.port());
  auto accepted = std::async(std::launch::async, [&] { return secure.accept(); });
  client.connect_tls("a.test", origin_authority.certificate);
  Wire server = accepted.get();
  client.send("ping");
  EXPECT_EQ(server.read(4), "ping");
  server.end_output();
  EXPECT_EQ(client.await_end(), Ending::clean);
  client.end_output();

  const FlowEvent event = record.await_event(Layer::tls, Reason::allowed);
  EXPECT_EQ(event.action, Action::pass);
  EXPECT_EQ(event.verdict, Verdict::allow);
  EXPECT_EQ(event.host, "a.test");
  EXPECT_EQ(event.rule, "rule for a.test");
  EXPECT_EQ(event.address, Address::parse("127.0.0.1"));
  EXPECT_EQ(event.port, secure.port());
  EXPECT_EQ(event.pid, kPid);
  EXPECT_EQ(event.comm, "client");
}

// Appends the extension as a browser sends it to a host for which it has no ECH configuration.
std::string with_ech_grease(std::string hello) {
  const auto sized = [&](const std::string& text) { return two_bytes(text.size()) + text; };
  const auto byte_at = [&](std::size_t at) -> std::size_t {
    return static_cast<unsigned char>(hello.at(at));
  };
  const auto number_at = [&](std::size_t at) { return byte_at(at) << 8U | byte_at(at + 1); };
  // An outer hello, its cipher suite and configuration, a key and a payload.
  const std::string extension =
      two_bytes(0xfe0d) + sized(std::string{0, 0, 1, 0, 1, 42} + sized(pattern(32)) + sized(pattern(144)));
  std::size_t extensions = 43;              // past the random
  extensions += 1 + byte_at(extensions);    // the session
  extensions += 2 + number_at(extensions);  // the cipher suites
  extensions += 1 + byte_at(extensions);    // the compression methods
  // The lengths of the record, the message and the extensions.
  for (const std::size_t at : {std::size_t{3}, std::size_t{7}, extensions})
    hello.replace(at, 2, two_bytes(number_at(at) + extension.size()));
  return hello + extension;
}

TEST_F(RelayTest, ForwardsAHelloIntactWhereverItIsCut) {
  allow({rule_for("a.test", port)});
  const std::string bytes = with_ech_grease(client_hello("A.Test")) + "and what follows";
  for (std::size_t cut = 1; cut < bytes.size(); cut += 7) {
    Wire client = dial("a.test", port);
    client.send(bytes.substr(0, cut));
    ask("a.test");  // the worker has had a turn
    client.send(bytes.substr(cut));
    ASSERT_EQ(origin.accept().read(bytes.size()), bytes) << cut;
  }
}

TEST_F(RelayTest, RefusesAHelloThatDoesNotNameWhatWasDialled) {
  allow({rule_for("a.test", port), rule_for("b.test", port)});
  for (const auto& [bytes, reason] : {std::pair{client_hello("b.test"), Reason::sni_mismatch},
                                      {client_hello(""), Reason::sni_missing},
                                      {"GET / HTTP/1.1\r\n", Reason::not_tls}}) {
    Wire client = dial("a.test", port);
    client.send(bytes);
    client.await_end();
    EXPECT_EQ(record.await_event(Layer::tls, reason).verdict, Verdict::deny);
    EXPECT_FALSE(origin.was_dialled());
  }
  Wire client = dial("a.test", port);
  client.send(client_hello("a.test"));
  EXPECT_EQ(origin.accept().read(1), "\x16");
}

TEST_F(RelayTest, LetsTheServerSpeakFirstAndKeepsHalfClosedConnections) {
  allow({rule_for("a.test", port, Protocol::tcp)});
  Wire client = dial("a.test", port);
  Wire server = origin.accept();
  server.send("220 hello");
  EXPECT_EQ(client.read(9), "220 hello");
  client.send("QUIT");
  client.end_output();
  EXPECT_EQ(server.await_end(), Ending::clean);
  EXPECT_EQ(server.rest(), "QUIT");
  server.send("bye");
  server.end_output();
  EXPECT_EQ(client.await_end(), Ending::clean);
  EXPECT_EQ(client.rest(), "bye");

  const FlowEvent event = record.await_event(Layer::tcp, Reason::allowed);
  EXPECT_EQ(event.action, Action::relay);
  EXPECT_EQ(event.bytes_out, 4);
  EXPECT_EQ(event.bytes_in, 12);
  EXPECT_EQ(record.reader().counters().bytes_in, 12);
}

TEST_F(RelayTest, MovesBulkBothWaysAtOnce) {
  allow({rule_for("a.test", port, Protocol::tcp)});
  const std::string bytes = pattern(32 << 20);
  Wire client = dial("a.test", port);
  Wire server = origin.accept();
  auto up = std::async(std::launch::async, [&] { client.send(bytes); });
  auto down = std::async(std::launch::async, [&] { server.send(bytes); });
  EXPECT_TRUE(client.read(bytes.size()) == bytes);
  EXPECT_TRUE(server.read(bytes.size()) == bytes);
  up.get();
  down.get();
}

TEST_F(RelayTest, GoesOnPastUrgentData) {
  allow({rule_for("a.test", port, Protocol::tcp)});
  Wire client = dial("a.test", port);
  Wire server = origin.accept();
  client.send("before ");
  ASSERT_EQ(::send(client.fd(), "!", 1, MSG_OOB), 1);
  client.send("after");
  EXPECT_EQ(server.read(12), "before after");
}

TEST_F(RelayTest, PassesAResetOnInEitherDirection) {
  allow({rule_for("a.test", port, Protocol::tcp)});
  for (const bool by_origin : {true, false}) {
    Wire client = dial("a.test", port);
    Wire server = origin.accept();
    server.send("x");
    client.read(1);
    (by_origin ? server : client).reset();
    EXPECT_EQ((by_origin ? client : server).await_end(), Ending::reset);
  }
}

TEST_F(RelayTest, RelaysAddressRulesOnlyWhereItIsToldTo) {
  const Endpoint target{Address::parse("127.0.0.1").value(), port};
  allow({{.name = "db", .cidrs = {Cidr::of(target.address)}, .ports = {port}, .protocol = Protocol::tcp}});
  EXPECT_EQ(dial(target).await_end(), Ending::reset);
  EXPECT_EQ(record.await_event(Layer::tcp, Reason::unknown_address).address, target.address);

  configuration.relay_addresses = true;
  configure();
  const Origin other;
  EXPECT_EQ(dial({target.address, other.port()}).await_end(), Ending::reset);
  EXPECT_FALSE(other.was_dialled());
  EXPECT_FALSE(origin.was_dialled());

  Wire client = dial(target);
  origin.accept().send("hello");
  EXPECT_EQ(client.read(5), "hello");
}

TEST_F(RelayTest, DropsWhatIsNotItsSandboxs) {
  allow({rule_for("a.test", port, Protocol::tcp)});
  const Endpoint target{resolve("a.test"), port};
  EXPECT_EQ(dial(target, kSandbox + 1).await_end(), Ending::reset);
  EXPECT_EQ(dial(target, 0).await_end(), Ending::reset);
  EXPECT_EQ(record.await_event(Layer::tcp, Reason::foreign_connection, 2).pid, 0);
  EXPECT_FALSE(origin.was_dialled());

  Wire client = dial(target);
  origin.accept().send("hello");
  EXPECT_EQ(client.read(5), "hello");
}

TEST_F(RelayTest, RefusesOtherPortsAndAddressesThatNoNameHas) {
  allow({rule_for("a.test", port, Protocol::tcp)});
  const Origin other;
  EXPECT_EQ(dial("a.test", other.port()).await_end(), Ending::reset);
  EXPECT_EQ(record.await_event(Layer::tcp, Reason::port_not_allowed).host, "a.test");
  EXPECT_EQ(dial({Address::parse("198.18.0.9").value(), port}).await_end(), Ending::reset);
  EXPECT_EQ(record.await_event(Layer::tcp, Reason::unknown_address).verdict, Verdict::deny);
  EXPECT_FALSE(other.was_dialled() || origin.was_dialled());
  Wire allowed = dial("a.test", port);
  origin.accept().send("hello");
  EXPECT_EQ(allowed.read(5), "hello");
}

}  // namespace
}  // namespace postern::rig
