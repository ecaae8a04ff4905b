// The Kubernetes client, and the login on top of it, against an API server that the test plays.
#include "kube-client/client.hpp"

#include <gmock/gmock.h>

#include <future>

#include "sdk/backends/kubernetes/api.hpp"
#include "tests/support/scratch.hpp"
#include "tests/userspace-proxy/rig/wire.hpp"

namespace postern::kube {
namespace {

using kubernetes::error_of;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

class KubeClient : public testing::Test {
 protected:
  Server described(std::string url = "") {
    return {.url = url.empty() ? fmt::format("https://127.0.0.1:{}", server.port()) : std::move(url),
            .credentials = [this]() -> Async<Credentials> { co_return credentials; }};
  }

  // Runs it on another thread. Its result is the body, or "failed: " and the error.
  std::future<std::string> start(Async<std::string> call) {
    return std::async(std::launch::async, [this, call = std::move(call)]() mutable {
      try {
        return run_to_end(loop, std::move(call));
      } catch (const Error& error) {
        return std::string("failed: ") + error.what();
      }
    });
  }

  static rig::HttpMessage answer(rig::Wire& wire, const std::string& body, int status = 200) {
    rig::HttpMessage request = wire.read_message();
    wire.send(fmt::format("HTTP/1.1 {} X\r\nContent-Length: {}\r\n\r\n{}", status, body.size(), body));
    return request;
  }

  // Leaves the client with a kept connection.
  rig::Wire warm_up() {
    auto result = start(client.get("/first"));
    rig::Wire wire = server.accept();
    answer(wire, "first");
    EXPECT_EQ(result.get(), "first");
    return wire;
  }

  std::string fetch(Client& from, rig::Origin& origin) {
    auto result = start(from.get("/"));
    std::optional<rig::Wire> wire;
    // The handshake fails here too, if the client refuses the certificate.
    error_of([&] { answer(wire.emplace(origin.accept()), "through"); });
    return result.get();
  }

  const rig::Identity authority = rig::make_authority("cluster");
  const rig::Identity identity = rig::make_server(authority, "api.test,IP:127.0.0.1");
  rig::Origin server{identity};
  Credentials credentials{.authorities = authority.certificate, .token = Secret("one")};
  EventLoop loop;
  Client client{described()};
};

TEST_F(KubeClient, KeepsItsConnectionAndAsksForTheTokenEachTime) {
  rig::Wire wire = warm_up();
  credentials.token = Secret("two");
  auto result = start(client.post("/things", "{}"));
  const rig::HttpMessage request = answer(wire, "made", 201);
  EXPECT_THAT(request.head, AllOf(StartsWith("POST /things "), HasSubstr("Authorization: Bearer two\r\n"),
                                  HasSubstr("Content-Type: application/json\r\n")));
  EXPECT_EQ(request.body, "{}");
  EXPECT_EQ(result.get(), "made");
}

TEST_F(KubeClient, RepeatsARequestThatAKeptConnectionDropsButOnlyOnce) {
  warm_up();
  auto result = start(client.get("/again"));
  rig::Wire wire = server.accept();
  answer(wire, "second");
  EXPECT_EQ(result.get(), "second");

  wire.reset();
  result = start(client.get("/again"));
  server.accept().read_message();
  EXPECT_THAT(result.get(), HasSubstr("cannot reach the API server"));
  EXPECT_FALSE(server.was_dialled());
}

TEST_F(KubeClient, OpensANewConnectionForARequestThatMayNotRepeat) {
  rig::Wire kept = warm_up();
  auto result = start(client.call({.method = "POST", .target = "/", .may_repeat = false}));
  rig::Wire wire = server.accept();
  answer(wire, "once");
  EXPECT_EQ(result.get(), "once");
  kept.await_end();
  EXPECT_EQ(kept.rest(), "");
}

TEST_F(KubeClient, ChecksTheServerAgainOnceTheAuthorityHasChanged) {
  const rig::Wire kept = warm_up();
  credentials.authorities = rig::make_authority("another").certificate;
  EXPECT_THAT(fetch(client, server), HasSubstr("certificate verify failed"));
}

TEST_F(KubeClient, ChecksTheNameOrTheAddress) {
  rig::Origin named(rig::make_server(authority, "api.test"));
  const auto as = [&](const std::string& name) {
    Server given = described(fmt::format("https://127.0.0.1:{}", named.port()));
    given.tls_name = name;
    Client other(given);
    return fetch(other, named);
  };
  EXPECT_EQ(as("api.test"), "through");
  EXPECT_THAT(as("other.test"), HasSubstr("hostname mismatch"));
  EXPECT_THAT(as(""), HasSubstr("IP address mismatch"));
  EXPECT_THAT(as(std::string("\0x", 2)), HasSubstr("cannot be the name"));
}

TEST_F(KubeClient, ResolvesAHostName) {
  rig::Origin named(rig::make_server(authority, "localhost"));
  Client other(described(fmt::format("https://localhost:{}", named.port())));
  EXPECT_EQ(fetch(other, named), "through");
}

TEST_F(KubeClient, SpeaksPlainHttpOnlyToLoopback) {
  rig::Origin plain;
  Client other(described(fmt::format("http://127.0.0.1:{}/", plain.port())));
  EXPECT_EQ(fetch(other, plain), "through");
  EXPECT_EQ(error_of([&] { Client{described("http://[::1]:1")}; }), "");
  for (const char* url : {"http://192.0.2.1", "http://127.0.0.1.test", "ftp://127.0.0.1:21"})
    EXPECT_THAT(error_of([&] { Client{described(url)}; }), HasSubstr("must be https://"));
}

TEST_F(KubeClient, TunnelsThroughAProxyAndKeepsThePrefix) {
  rig::Origin proxy;
  Server given = described("https://api.test:6443/prefix/");
  given.proxy_url = fmt::format("http://127.0.0.1:{}", proxy.port());
  Client other(given);
  auto result = start(other.get("/version"));
  rig::Wire refused = proxy.accept();
  answer(refused, "", 403);
  EXPECT_THAT(result.get(), HasSubstr("the proxy answered 403 to CONNECT api.test:6443"));

  result = start(other.get("/version"));
  rig::Wire wire = proxy.accept();
  EXPECT_THAT(wire.read_head(), AllOf(StartsWith("CONNECT api.test:6443 "), Not(HasSubstr("Bearer"))));
  wire.send("HTTP/1.1 200 OK\r\n\r\n");
  wire.accept_tls(server.context());
  EXPECT_THAT(answer(wire, "through").head, StartsWith("GET /prefix/version "));
  EXPECT_EQ(result.get(), "through");
}

TEST_F(KubeClient, StreamsEachPieceAsItComes) {
  std::promise<void> has_first;
  auto result = start([](Client& from, std::promise<void>& first) -> Async<std::string> {
    std::string pieces;
    co_await from.stream("/watch", kRequestTimeout, [&](std::string_view bytes) -> Async<> {
      pieces += fmt::format("[{}]", bytes);
      if (bytes == "a") first.set_value();
      co_return;
    });
    co_return pieces;
  }(client, has_first));
  rig::Wire wire = server.accept();
  wire.read_head();
  wire.send("HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n");
  has_first.get_future().wait();
  wire.send("1\r\nb\r\n0\r\n\r\n");
  EXPECT_EQ(result.get(), "[][a][b]");
}

TEST_F(KubeClient, ReadsALargeReplyWhole) {
  const std::string body = rig::pattern(9U << 20U);
  auto result = start(client.get("/"));
  rig::Wire wire = server.accept();
  answer(wire, body);
  EXPECT_TRUE(result.get() == body);
}

TEST_F(KubeClient, ReportsARefusalAsPrintableText) {
  auto result = start(client.get("/"));
  rig::Wire wire = server.accept();
  answer(wire, R"({"message":"no\u001b"})", 403);
  EXPECT_EQ(result.get(), "failed: the API server answered 403: no\\x1b");
  result = start(client.get("/"));
  answer(wire, "starting", 503);
  EXPECT_EQ(result.get(), "failed: the API server answered 503: starting");
}

TEST_F(KubeClient, NeverTakesABrokenReplyForAWholeOne) {
  for (const std::string& reply :
       {std::string("HTTP/1.1 200 OK\r\nContent-Length: 99999999999\r\n\r\npart"),
        std::string("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n"),
        "HTTP/1.1 200 OK\r\nLong: " + std::string(66000, 'x') + "\r\n\r\n"}) {
    auto result = start(client.get("/"));
    error_of([&] {
      rig::Wire wire = server.accept();
      wire.read_head();
      wire.send(reply);
    });
    EXPECT_THAT(result.get(), HasSubstr("cannot reach the API server"));
  }
}

TEST_F(KubeClient, GivesUpOnASilentServer) {
  const rig::Wire kept = warm_up();
  EXPECT_THAT(start(client.get("/", std::chrono::seconds(1))).get(), HasSubstr("timeout"));
  EXPECT_FALSE(server.was_dialled());
}

TEST_F(KubeClient, SendsNothingThatWouldBreakOutOfItsLine) {
  EXPECT_THAT(start(client.get("/a\r\nb")).get(), HasSubstr("cannot be a path"));
  credentials.token = Secret("a\r\nb");
  EXPECT_THAT(start(client.get("/")).get(), HasSubstr("control character"));
  EXPECT_FALSE(server.was_dialled());
}

TEST_F(KubeClient, AUserLogsInAgainOnceWhenTheTokenHasExpired) {
  const kubernetes::Scratch folder;
  replace_file(folder.path / "token", "old", 0600);
  harness::Api api({.server = described(), .fixed = credentials, .token_file = folder.path / "token"});
  auto result = start(api.call("GET", "/"));
  rig::Wire wire = server.accept();
  answer(wire, "first");
  EXPECT_EQ(result.get(), "first");

  replace_file(folder.path / "token", "new", 0600);
  result = start(api.call("PATCH", "/", "{}"));
  EXPECT_THAT(answer(wire, "", 401).head, AllOf(HasSubstr("Bearer old"), HasSubstr("merge-patch+json")));
  EXPECT_THAT(answer(wire, "second").head, HasSubstr("Bearer new"));
  EXPECT_EQ(result.get(), "second");

  result = start(api.call("GET", "/"));
  answer(wire, "", 401);
  answer(wire, "", 401);
  EXPECT_THAT(result.get(), HasSubstr("answered 401"));
}

}  // namespace
}  // namespace postern::kube
