// Learn mode's connections when the policy changes under them, and how their protocols are told.
#include "tests/userspace-proxy/worker/exchange_scene.hpp"
#include "userspace-proxy/learn/first_bytes.hpp"

namespace postern::rig {
namespace {

struct LearningTest : ExchangeScene {
  LearningTest() {
    configuration.policy.mode = Mode::learn;
    configuration.allow_addresses = {Cidr::parse("127.0.0.0/8").value()};
    allow({});
  }

  void enforce(std::vector<EgressRule> rules) {
    configuration.policy.mode = Mode::enforce;
    allow(std::move(rules));
  }

  // Its handshake is complete, and it has sent nothing.
  Wire dial_idle() {
    Wire wire = dial("a.test", port);
    auto probe = std::async(std::launch::async, [this] {
      // A client that is slow to speak costs the origin a connection with no handshake.
      try {
        origin.accept().await_end();
      } catch (const Error&) {
        origin.accept().await_end();
      }
    });
    wire.connect_tls("a.test", sandbox_authority.certificate, "\x08http/1.1");
    probe.get();
    return wire;
  }
};

TEST(FirstBytes, AreHttpOnlyForARequestToAnOrigin) {
  for (const char* bytes : {"GET / HTTP/1.1\r\nHost", "PRI * HTTP/2.0\r\n", "M-SEARCH /long/and/cu"})
    EXPECT_EQ(proxy::protocol_of(bytes), Protocol::http) << bytes;
  for (const char* bytes :
       {"", "GET key\r\n", "GET /key\r\n", "SSH-2.0-x y\r\n", "CONNECT a.test:443 HTTP/1.1\r\n",
        "GET http://a.test/ HTTP/1.1\r\n", "OPTIONS * RTSP/1.0\r\n", "\x16\x01"}) {
    EXPECT_EQ(proxy::protocol_of(bytes), Protocol::tcp) << bytes;
  }
  EXPECT_EQ(proxy::protocol_of(client_hello("a.test")), Protocol::tls);
}

TEST_F(LearningTest, AConnectionGoesOnUnderTheRuleThatAnUpdateGivesIt) {
  Wire wire = dial_idle();
  configure();
  wire.send(request("GET /learnt"));
  server.emplace(origin.accept());
  EXPECT_THAT(server->read_head(), testing::Not(testing::HasSubstr(kKey)));
  configure();
  answer("", "{}");
  EXPECT_EQ(wire.read_message().body, "{}");

  enforce({rule});
  wire.send(request("GET /known"));
  EXPECT_THAT(origin.accept().read_head(), testing::HasSubstr(kKey));
}

TEST_F(LearningTest, AnIdleConnectionEndsWithLearnMode) {
  Wire wire = dial_idle();
  enforce({});
  EXPECT_EQ(wire.await_end(), Ending::reset);
  record.await_event(Layer::tls, Reason::policy_changed);
}

TEST_F(LearningTest, APlainConnectionGetsNoCredentialThatAnUpdateMeantForTls) {
  Origin plain;
  Wire wire = dial("a.test", plain.port());
  wire.send(request_for("a.test", plain.port(), "TRACE /"));
  EXPECT_EQ(wire.read_message().status(), 403);
  allow({injecting("a.test", plain.port())});
  EXPECT_EQ(wire.await_end(), Ending::reset);
}

TEST_F(LearningTest, PassesAClientToAnOriginThatRefusesTheWorkersHandshake) {
  Origin plain;
  const std::string hello = client_hello("a.test");
  Wire wire = dial("a.test", plain.port());
  wire.send(hello);
  // Each connection is closed on, until one brings the client's own random bytes.
  const auto is_the_clients = [&](Wire accepted) {
    try {
      return accepted.read(43) == hello.substr(0, 43);
    } catch (const Error&) {
      return false;
    }
  };
  while (!is_the_clients(plain.accept())) {
  }
  wire.reset();
  EXPECT_THAT(record.await_event(Layer::tls, Reason::allowed).detail,
              testing::StartsWith("not inspected: the origin refused"));
}

TEST_F(LearningTest, ASilentConnectionOutlastsAnUpdateAndEndsWithLearnMode) {
  Origin plain;
  Wire spoken = dial("a.test", plain.port());
  const Wire first = plain.accept();
  configure();
  Wire second = plain.accept();
  second.send("hello");
  EXPECT_EQ(spoken.read(5), "hello");

  Wire silent = dial("a.test", plain.port());
  const Wire third = plain.accept();
  enforce({});
  EXPECT_EQ(silent.await_end(), Ending::reset);
  EXPECT_EQ(spoken.await_end(), Ending::reset);
}

}  // namespace
}  // namespace postern::rig
