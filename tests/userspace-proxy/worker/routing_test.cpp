// Which way a dial goes: to a rule's upstream, to each of a name's addresses, or through the node's proxy.
#include <openssl/ssl.h>
#include <poll.h>

#include "tests/userspace-proxy/rig/faults.hpp"
#include "tests/userspace-proxy/worker/http2_scene.hpp"
#include "userspace-proxy/upstream/address_race.hpp"

namespace postern::rig {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

Address address(std::string_view text) {
  return Address::parse(text).value();
}

struct UpstreamTest : testing::Test, Bench {
  UpstreamTest() {
    rule.upstream = Upstream{.host = "b.test", .port = gateway.port(), .path_prefix = "/team/one"};
    allow({rule});
  }

  Origin gateway{make_server(origin_authority, "b.test")};
  // Its name does not resolve, and need not.
  EgressRule rule = injecting("provider.test", 443);
};

TEST_F(UpstreamTest, SendsTheProvidersUrlToTheGatewayBelowItsPrefix) {
  Wire client = dial_tls("provider.test", 443);
  client.send(request_for("provider.test", 443, "GET /v1/@a%2fb?x=1"));
  Wire server = gateway.accept();
  EXPECT_STREQ(SSL_get_servername(server.tls(), TLSEXT_NAMETYPE_host_name), "b.test");
  EXPECT_THAT(server.read_head(),
              AllOf(StartsWith(fmt::format("GET /team/one/v1/@a%2fb?x=1 HTTP/1.1\r\nHost: b.test:{}\r\n",
                                           gateway.port())),
                    HasSubstr(kSecret)));
  configure();
  server.send(reply_with("ok"));
  EXPECT_EQ(client.read_message().body, "ok");
  const FlowEvent event = record.await_event(Layer::http, Reason::allowed);
  EXPECT_EQ(event.host, "provider.test");
  EXPECT_EQ(event.path, "/v1/@a%2fb");
  EXPECT_EQ(ask("b.test").code, Rcode::no_such_name);
}

TEST_F(UpstreamTest, NoPathClimbsOutOfThePrefix) {
  Wire client = dial_tls("provider.test", 443);
  for (const char* line : {"GET /../two", "GET /%2e%2e/two", "GET /a/..%2f..%2ftwo", "GET /..;/two",
                           "GET /..\\two", "OPTIONS *"}) {
    client.send(request_for("provider.test", 443, line));
    ASSERT_THAT(client.read_message().body, HasSubstr("ambiguous-path")) << line;
  }
  EXPECT_FALSE(gateway.was_dialled());
  client.send(request_for("provider.test", 443, "GET /two"));
  EXPECT_THAT(gateway.accept().read_head(), StartsWith("GET /team/one/two "));
}

TEST_F(UpstreamTest, TheGatewayMustPassTheGuardAndProveItsOwnName) {
  Origin impostor(make_server(origin_authority, "provider.test"));
  rule.upstream->port = impostor.port();
  allow({rule});
  Wire client = dial_tls("provider.test", 443);
  client.send(request_for("provider.test", 443));
  EXPECT_THROW(impostor.accept(), Error);
  EXPECT_THAT(client.read_message().body, HasSubstr("origin-certificate"));
  rule.allow_addresses.clear();
  allow({rule});
  client.send(request_for("provider.test", 443));
  EXPECT_THAT(client.read_message().body, HasSubstr("private-address"));
}

TEST(AddressRace, TakesTheFamiliesByTurns) {
  EXPECT_THAT(proxy::interleave({address("::1"), address("::2"), address("::3"), address("127.0.0.1"),
                                 address("127.0.0.2")}),
              testing::ElementsAre(address("127.0.0.1"), address("::1"), address("127.0.0.2"), address("::2"),
                                   address("::3")));
}

struct AddressRaceTest : testing::Test, Bench {};

TEST_F(AddressRaceTest, DialsTheNextAddressWithoutGivingUpTheFirst) {
  Origin first;
  const Descriptor second = bind_loopback(SOCK_STREAM, "127.0.0.2", first.port());
  ASSERT_EQ(::listen(second.get(), 1), 0);
  configuration.resolver.hosts["a.test"] = {address("127.0.0.1"), address("127.0.0.2")};
  configuration.limits.handshake_seconds = 600;
  allow({rule_for("a.test", first.port(), Protocol::tcp)});
  set_deaf(first.listener(), true);
  set_deaf(second.get(), true);
  Wire slow = dial("a.test", first.port());
  await_dropped_packet(second.get());
  set_deaf(first.listener(), false);
  first.accept().send("first");
  EXPECT_EQ(slow.read(5), "first");

  set_deaf(first.listener(), true);
  set_deaf(second.get(), false);
  Wire other = dial("a.test", first.port());
  await_readable(second.get());
  Wire(Descriptor(::accept(second.get(), nullptr, nullptr))).send("second");
  EXPECT_EQ(other.read(6), "second");
}

// The parameter is whether the proxy is reached over TLS.
struct ParentProxyTest : testing::TestWithParam<bool>, Bench {
  ParentProxyTest() {
    configuration.proxy = ParentProxy{
        .host = "b.test", .port = parent->port(), .secure = GetParam(), .login = Secret("user:pass-word")};
  }

  Wire await_connect(const std::string& host = "a.test") {
    Wire tunnel = parent->accept();
    EXPECT_EQ(tunnel.read_head(), fmt::format("CONNECT {0}:{1} HTTP/1.1\r\nHost: {0}:{1}\r\n"
                                              "Proxy-Authorization: Basic dXNlcjpwYXNzLXdvcmQ=\r\n\r\n",
                                              host, port));
    return tunnel;
  }
  // Serves one tunnel to the origin, until either side ends it.
  std::future<void> serve_tunnel() {
    return std::async(std::launch::async, [this] {
      Wire tunnel = await_connect();
      Wire onward(bind_loopback(SOCK_STREAM));
      onward.connect(endpoint_of(origin.listener()));
      tunnel.send(kOpened);
      const auto move = [](Wire& from, Wire& to) {
        to.send(from.read(1));
        to.send(from.read(from.rest().size()));
      };
      try {
        for (std::array<pollfd, 2> ends{{{tunnel.fd(), POLLIN}, {onward.fd(), POLLIN}}};
             ::poll(ends.data(), ends.size(), 60000) > 0;) {
          ends[0].revents != 0 ? move(tunnel, onward) : move(onward, tunnel);
        }
      } catch (const Error&) {
        // One side has closed.
      }
    });
  }

  static constexpr std::string_view kOpened = "HTTP/1.0 200 Connection established\r\n\r\n";
  std::optional<Origin> parent = GetParam() ? Origin(make_server(origin_authority, "b.test")) : Origin();
  Origin origin{make_server(origin_authority, "a.test")};
  const std::uint16_t port = origin.port();
};

INSTANTIATE_TEST_SUITE_P(Both, ParentProxyTest, testing::Bool(),
                         [](const auto& test) { return test.param ? "Https" : "Http"; });

TEST_P(ParentProxyTest, CarriesInspectedAndPassedTlsAndThenNothingGoesDirect) {
  const std::string body = pattern(8 << 20);
  for (const bool inspected : {true, false}) {
    allow({inspected ? injecting("a.test", port) : rule_for("a.test", port)});
    [[maybe_unused]] const auto tunnel = serve_tunnel();
    auto serving = std::async(std::launch::async, [&] {
      Wire server = origin.accept();
      const HttpMessage upload = server.read_message();
      EXPECT_EQ(upload.head.find(kSecret) != std::string::npos, inspected);
      EXPECT_THAT(upload.head, Not(HasSubstr("Proxy-Auth")));
      server.send(reply_with(upload.body));
      return server;
    });
    Wire client = dial("a.test", port);
    client.connect_tls("a.test", (inspected ? sandbox_authority : origin_authority).certificate);
    client.send(request_for("a.test", port, "POST /", fmt::format("Content-Length: {}\r\n", body.size())) +
                body);
    EXPECT_TRUE(client.read_message().body == body);
    serving.get().reset();
  }

  parent.reset();
  Wire passed = dial("a.test", port);
  passed.send(client_hello("a.test"));
  EXPECT_THAT(record.await_event(Layer::tls, Reason::proxy_failed).detail, HasSubstr("refused"));
  allow({injecting("a.test", port)});
  Wire client = dial_tls("a.test", port);
  client.send(request_for("a.test", port));
  const HttpMessage reply = client.read_message();
  EXPECT_EQ(reply.status(), 502);
  EXPECT_THAT(reply.body, HasSubstr("proxy-failed"));
  EXPECT_FALSE(origin.was_dialled());
}

TEST_P(ParentProxyTest, RelaysANameThatOnlyItCanResolveAndLosesNoFirstOrLastByte) {
  configuration.proxy->resolves = true;
  allow({rule_for("far.test", port, Protocol::tcp)});
  Wire client = dial("far.test", port);
  Wire tunnel = await_connect("far.test");
  tunnel.send("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nContent-Le");
  tunnel.send("ngth: 5\r\n\r\n220 hello");
  EXPECT_EQ(client.read(9), "220 hello");
  client.send("QUIT");
  client.end_output();
  EXPECT_EQ(tunnel.await_end(), Ending::clean);
  EXPECT_EQ(tunnel.rest(), "QUIT");
  tunnel.send("221 bye");
  tunnel.end_output();
  EXPECT_EQ(client.await_end(), Ending::clean);
  EXPECT_EQ(client.rest(), "221 bye");
  const FlowEvent event = record.await_event(Layer::tcp, Reason::unchecked_address);
  EXPECT_EQ(std::tuple(event.verdict, event.unchecked, event.address),
            std::tuple(Verdict::allow, true, std::nullopt));
}

TEST_P(ParentProxyTest, GetsNoNameThatDoesNotResolveUnlessTheSettingsSaySo) {
  allow({rule_for("far.test", 22, Protocol::tcp), rule_for("far.test", 443), injecting("far.test", port)});
  EXPECT_EQ(dial("far.test", 22).await_end(), Ending::reset);
  Wire passed = dial("far.test", 443);
  passed.send(client_hello("far.test"));
  Wire inspected = dial_tls("far.test", port);
  inspected.send(request_for("far.test", port));
  const HttpMessage reply = inspected.read_message();
  EXPECT_EQ(reply.status(), 403);
  EXPECT_THAT(reply.body, HasSubstr("--proxy-resolves"));
  for (const Layer layer : {Layer::tcp, Layer::tls, Layer::http})
    EXPECT_EQ(record.await_event(layer, Reason::unchecked_address).verdict, Verdict::deny);
  EXPECT_FALSE(parent->was_dialled());

  configuration.proxy->resolves = true;
  configure();
  inspected.send(request_for("far.test", port));
  await_connect("far.test");
}

TEST_P(ParentProxyTest, EachFlowToANameThatOnlyItResolvesIsRecordedAsUnchecked) {
  configuration.proxy->resolves = true;
  // a.test resolves here, and is the control.
  for (const std::string host : {"far.test", "a.test"}) {
    const bool unchecked = host == "far.test";
    const Reason reason = unchecked ? Reason::unchecked_address : Reason::allowed;
    allow({injecting(host, port, Protocol::http)});
    Wire client = dial(host, port);
    client.send(request_for(host, port));
    Wire tunnel = await_connect(host);
    tunnel.send(kOpened);
    for (std::size_t sent = 1; sent <= 2; ++sent) {
      tunnel.read_head();
      tunnel.send(reply_with("ok"));
      EXPECT_EQ(client.read_message().body, "ok");
      const FlowEvent event = record.await_event(Layer::http, reason, sent);
      EXPECT_EQ(std::pair(event.verdict, event.unchecked), std::pair(Verdict::allow, unchecked));
      client.send(request_for(host, port));
    }
    tunnel.read_head();
    tunnel.send("not HTTP\r\n\r\n");
    EXPECT_EQ(record.await_event(Layer::http, Reason::origin_failed, unchecked ? 1 : 2).unchecked, unchecked);

    allow({rule_for(host, port)});
    Wire passed = dial(host, port);
    passed.send(client_hello(host));
    Wire relayed = await_connect(host);
    relayed.send(kOpened);
    relayed.read(1);
    passed.reset();
    EXPECT_EQ(record.await_event(Layer::tls, reason).unchecked, unchecked);
  }
}

TEST_P(ParentProxyTest, IsNotAskedToLearnANameThatTheGuardCannotJudge) {
  configuration.proxy->resolves = true;
  configuration.policy.mode = Mode::learn;
  allow({});
  EXPECT_EQ(dial("far.test", port).await_end(), Ending::reset);
  record.await_event(Layer::tcp, Reason::resolve_failed);
  EXPECT_FALSE(parent->was_dialled());
  allow({rule_for("far.test", port, Protocol::tcp)});
  const Wire client = dial("far.test", port);
  await_connect("far.test");
}

TEST_P(ParentProxyTest, ReportsARefusalAndNothingThatTheProxySaid) {
  allow({injecting("a.test", port)});
  Wire client = dial_tls("a.test", port);
  for (const auto& [answer, reason] : {std::pair{"HTTP/1.1 407 pass-word\r\n\r\npass-word", "proxy-login"},
                                       {"HTTP/1.1 403 pass-word\r\n\r\n", "proxy-refused"},
                                       {"SSH-2.0 pass-word\r\n\r\n", "proxy-failed"}}) {
    client.send(request_for("a.test", port));
    Wire tunnel = await_connect();
    tunnel.send(answer);
    EXPECT_THAT(client.read_message().body, AllOf(HasSubstr(reason), Not(HasSubstr("pass-word"))));
  }
  EXPECT_FALSE(record.mentions("pass-word"));
  EXPECT_FALSE(origin.was_dialled());
}

TEST_P(ParentProxyTest, AsksForNoNameThatHasAForbiddenAddress) {
  configuration.resolver.hosts["a.test"] = {address("127.0.0.1"), address("127.0.1.1")};
  EgressRule rule = rule_for("a.test", port, Protocol::tcp);
  rule.allow_addresses = {Cidr::parse("127.0.0.1").value()};
  allow({rule});
  EXPECT_EQ(dial("a.test", port).await_end(), Ending::reset);
  EXPECT_EQ(record.await_event(Layer::tcp, Reason::private_address).address, address("127.0.1.1"));
  EXPECT_FALSE(parent->was_dialled());
  allow({rule_for("a.test", port, Protocol::tcp)});
  const Wire client = dial("a.test", port);
  await_connect();
}

TEST_P(ParentProxyTest, DialsItsExceptionsDirectly) {
  for (const bool by_name : {true, false}) {
    configuration.proxy->except_hosts = {by_name ? "*.test" : "other.test"};
    if (!by_name) configuration.proxy->except_ranges = {Cidr::parse("127.0.0.0/8").value()};
    allow({rule_for("a.test", port, Protocol::tcp)});
    Wire client = dial("a.test", port);
    await_readable(origin.listener());
    Wire(Descriptor(::accept(origin.listener(), nullptr, nullptr))).send("direct");
    EXPECT_EQ(client.read(6), "direct");
  }
  EXPECT_FALSE(parent->was_dialled());
}

TEST_P(ParentProxyTest, ItsOwnTlsAlertIsNamed) {
  Origin strict(make_server(origin_authority, "b.test"));
  SSL_CTX_set_verify(strict.context(), SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  SSL_CTX_set_max_proto_version(strict.context(), GetParam() ? TLS1_3_VERSION : TLS1_2_VERSION);
  configuration.proxy = ParentProxy{.host = "b.test", .port = strict.port(), .secure = true};
  allow({rule_for("a.test", port, Protocol::tcp)});
  const Wire client = dial("a.test", port);
  EXPECT_THROW(strict.accept(), Error);
  EXPECT_THAT(record.await_event(Layer::tcp, Reason::proxy_failed).detail,
              HasSubstr("asked for a client certificate"));
}

TEST_P(ParentProxyTest, SendsNoLoginToAProxyThatCannotProveItsName) {
  Origin impostor(make_server(origin_authority, "a.test"));
  configuration.proxy->host = GetParam() ? "b.test" : "127.0.0.1";
  configuration.proxy->port = impostor.port();
  configuration.proxy->secure = true;
  allow({rule_for("a.test", port, Protocol::tcp)});
  const Wire client = dial("a.test", port);
  EXPECT_THROW(impostor.accept(), Error);
  EXPECT_THAT(record.await_event(Layer::tcp, Reason::proxy_failed).detail, HasSubstr("certificate"));
}

}  // namespace
}  // namespace postern::rig
