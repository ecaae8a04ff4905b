// HTTP/2 from end to end, and in each pairing with HTTP/1.1.
#include <list>

#include "tests/userspace-proxy/worker/http2_scene.hpp"

namespace postern::rig {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

const Headers kGrpc{{"te", "trailers"}, {"content-type", "application/grpc"}};

struct Http2Test : testing::Test, Http2Scene {};

TEST_F(Http2Test, InjectsIntoAGrpcCallAndCarriesItsStreamsAndTrailers) {
  Http2Peer client = connect();
  client.send_head(1, request("POST", "/a.B/C") + kGrpc + Headers{{"x-api-key", "own"}});
  Http2Peer server = accept_http2();
  const Http2Message& call = server.await_head(1);
  EXPECT_EQ(call.blocks.at(0),
            request("POST", "/a.B/C") + kGrpc + (Headers{{"x-api-key", std::string(kSecret)}}));
  EXPECT_THAT(call.never_indexed, Contains("x-api-key"));
  server.send_head(1, kOk);
  EXPECT_EQ(client.await_head(1).field(":status"), "200");
  for (const std::string_view message : {"one", "two", "three"}) {
    client.send_body(1, message);
    server.send_body(1, server.await_body(1, message.size()));
    EXPECT_EQ(client.await_body(1, message.size()), message);
  }
  client.send_head(1, {{"sum", "3"}, {"x-api-key", "own"}}, true);
  EXPECT_EQ(server.await_end(1).blocks.at(1), (Headers{{"sum", "3"}}));
  const Headers trailers{
      {"grpc-status", "5"}, {"grpc-message", "no%20such"}, {"x-bin", "AQ"}, {"x-bin", "Ag"}};
  server.send_head(1, trailers, true);
  EXPECT_THAT(client.await_end(1).blocks, ElementsAre(kOk, trailers));

  const FlowEvent event = record.await_event(Layer::http, Reason::allowed);
  EXPECT_EQ(event.path, "/a.B/C");
  EXPECT_EQ(event.credentials, "model");
  EXPECT_EQ(
      event.bytes_out,
      request_for("a.test", port, "POST /a.B/C", "content-type: application/grpc\r\nsum: 3\r\n").size() + 11);
  EXPECT_EQ(event.bytes_in, 11);
}

TEST_F(Http2Test, KeepsTrailersOnlyAndAHeadWithTrailersApart) {
  Http2Peer client = connect();
  client.send_head(1, request("POST") + kGrpc);
  client.send_head(3, request("POST") + kGrpc, true);
  Http2Peer server = accept_http2();
  server.await_head(3);
  const Headers status{{"grpc-status", "12"}};
  server.wire().send(headers_frame(1, kOk + status, true) + headers_frame(3, kOk, false) +
                     headers_frame(3, status, true));
  EXPECT_THAT(client.await_end(1).blocks, ElementsAre(kOk + status));
  EXPECT_TRUE(client.await_end(1).ended_with_head);
  EXPECT_THAT(client.await_end(3).blocks, ElementsAre(kOk, status));
  // The origin wants no more of the first request.
  server.reset(1, kNoError);
  EXPECT_EQ(client.await_reset(1), kNoError);
  record.await_event(Layer::http, Reason::allowed, 2);
}

TEST_F(Http2Test, MasksASecretInAHeadABodyAndTrailers) {
  Http2Peer client = connect();
  client.send_head(1, request(), true);
  Http2Peer server = accept_http2();
  server.send_head(server.await_request(), kOk + Headers{{"x-head", std::string(kSecret)}});
  server.send_body(1, kSecret.substr(0, 5));
  server.sync();
  server.send_body(1, kSecret.substr(5));
  server.send_head(1, {{"x-trailer", std::string(kSecret)}}, true);
  const Http2Message& reply = client.await_end(1);
  for (const std::string& text : {reply.field("x-head"), reply.body, reply.field("x-trailer")})
    EXPECT_EQ(text, std::string(kSecret.size(), '*'));
}

TEST_F(Http2Test, JudgesEachStreamAndTellsAGrpcClientWhy) {
  EgressRule rule = injecting("a.test", port);
  rule.http = {{.paths = {"/a.B/Allowed"}}};
  allow({rule});
  Http2Peer client = connect();
  client.send_head(1, request("POST", "/a.B/Other") + kGrpc);
  const Http2Message& refusal = client.await_end(1);
  EXPECT_EQ(refusal.field("grpc-status"), "7");
  EXPECT_THAT(refusal.field("grpc-message"), HasSubstr("request-not-allowed"));
  Headers elsewhere = request("GET", "/a.B/Allowed");
  client.send_head(3, elsewhere + Headers{{"host", "b.test"}}, true);
  elsewhere[2].second = "b.test";
  client.send_head(5, elsewhere, true);
  client.send_head(7, {{":method", "CONNECT"}, {":authority", "b.test:443"}});
  EXPECT_THAT(client.await_end(3).body, HasSubstr("host-mismatch"));
  EXPECT_THAT(client.await_end(5).body, HasSubstr("host-mismatch"));
  EXPECT_THAT(client.await_end(7).body, HasSubstr("unsupported-request"));
  EXPECT_FALSE(origin.was_dialled());
  client.send_head(9, request("GET", "/a.B/Allowed"), true);
  EXPECT_EQ(accept_http2().await_head(1).field("x-api-key"), kSecret);
}

TEST_F(Http2Test, ServesAnHttp2ClientFromAnHttp1Origin) {
  Http2Peer client = connect();
  client.send_head(1, request("POST", "/p?q") + Headers{{"x", "y"}});
  Wire server = origin.accept();
  client.send_body(1, "hi");
  client.send_head(1, {{"sum", "1"}}, true);
  const HttpMessage upload = server.read_message();
  EXPECT_THAT(upload.head,
              StartsWith(fmt::format("POST /p?q HTTP/1.1\r\nHost: a.test:{}\r\nx: y\r\n", port)));
  EXPECT_THAT(upload.head, HasSubstr(kSecret));
  EXPECT_EQ(upload.body, "hi");
  EXPECT_EQ(upload.trailers, "sum: 1\r\n");
  server.send(
      "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 200 OK\r\nConnection: X-Hop\r\nX-Hop: 1\r\n"
      "X-Kept: 1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\nSum: 2\r\n\r\n");
  EXPECT_THAT(client.await_end(1).blocks, ElementsAre(Headers{{":status", "103"}, {"link", "</a>"}},
                                                      kOk + Headers{{"x-kept", "1"}}, Headers{{"sum", "2"}}));
  EXPECT_EQ(client.await_end(1).body, "ok");

  client.send_head(3, request("HEAD"), true);
  server.read_head();
  server.send("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n");
  EXPECT_EQ(client.await_end(3).field("content-length"), "9");
  client.send_head(5, request("POST"), true);
  EXPECT_THAT(server.read_head(), HasSubstr("Content-Length: 0\r\n"));
}

TEST_F(Http2Test, JoinsTheCrumbsOfACookieForHttp1) {
  EgressRule rule = rule_for("a.test", port);
  rule.inspect = true;
  allow({rule});
  Http2Peer client = connect();
  client.send_head(1, request() + Headers{{"cookie", "a=1"}, {"x", "y"}, {"cookie", "b=2"}}, true);
  EXPECT_EQ(origin.accept().read_head(),
            request_for("a.test", port, "GET /", "x: y\r\ncookie: a=1; b=2\r\n"));
}

TEST_F(Http2Test, ServesAnHttp1ClientFromAnHttp2Origin) {
  Wire client = dial_tls("a.test", port);
  client.send(
      request_for("a.test", port, "PUT /p?q", "X-Name: 1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n"));
  Http2Peer server = accept_http2();
  EXPECT_EQ(server.await_head(1).field("x-name"), "1");
  EXPECT_EQ(server.await_head(1).field("x-api-key"), kSecret);
  server.send_head(1, {{":status", "100"}});
  EXPECT_EQ(client.read_head(), "HTTP/1.1 100 Continue\r\n\r\n");
  client.send("hi");
  EXPECT_EQ(server.await_end(1).body, "hi");
  server.send_head(1, kOk + Headers{{"content-length", "2"}, {"trailer", "sum"}, {"x", " padded "}});
  server.send_body(1, "ok");
  server.send_head(1, {{"sum", "2"}}, true);
  const HttpMessage reply = client.read_message();
  EXPECT_THAT(reply.head, HasSubstr("\r\nx: padded\r\n"));
  EXPECT_EQ(reply.body, "ok");
  EXPECT_EQ(reply.trailers, "sum: 2\r\n");

  client.send(request_for("a.test", port));
  EXPECT_TRUE(server.await_head(3).ended_with_head);
  server.send_head(3, {{":status", "404"}}, true);
  EXPECT_EQ(client.read_head(), "HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n");
}

TEST_F(Http2Test, SpeaksItInTheClearWithAClientThatBeginsWithIt) {
  Origin plain;
  allow({injecting("a.test", plain.port(), Protocol::http)});
  Http2Peer client(dial("a.test", plain.port()), Http2Peer::Role::client);
  client.send_head(1,
                   {{":method", "GET"},
                    {":scheme", "http"},
                    {":authority", fmt::format("a.test:{}", plain.port())},
                    {":path", "/"}},
                   true);
  Http2Peer server(plain.accept(), Http2Peer::Role::origin);
  EXPECT_EQ(server.await_head(1).field(":scheme"), "http");
  EXPECT_EQ(server.await_head(1).field("x-api-key"), kSecret);
  answer(server, 1, "ok");
  EXPECT_EQ(client.await_end(1).body, "ok");
}

TEST_F(Http2Test, Moves64MiBEachWayWithALengthAndWithout) {
  const std::string body = pattern(64 << 20);
  Http2Peer client = connect();
  auto echo = std::async(std::launch::async, [&] {
    Http2Peer server = accept_http2();
    for (const std::uint32_t stream : {1, 3}) {
      EXPECT_EQ(server.await_head(stream).field("x-api-key"), kSecret);
      answer(server, stream, std::exchange(server.await_end(stream).body, {}));
    }
    return server;
  });
  for (const std::uint32_t stream : {1, 3}) {
    const Headers length = stream == 1 ? Headers{{"content-length", std::to_string(body.size())}} : Headers{};
    client.send_head(stream, request("POST") + length);
    client.send_body(stream, body, true);
    EXPECT_TRUE(std::exchange(client.await_end(stream).body, {}) == body);
  }
  echo.get();
}

TEST_F(Http2Test, AStalledStreamHoldsItsSenderBackAndNoOtherStream) {
  const std::string block = pattern(16384);
  for (const bool upload : {false, true}) {
    Http2Peer client = connect();
    client.send_head(1, request("POST"));
    Http2Peer server = accept_http2();
    server.await_head(1);
    server.send_head(1, kOk);
    Http2Peer& sender = upload ? client : server;
    std::size_t sent = 0;
    for (sender.sync(); sender.window(1) >= block.size() && sent < (32 << 20); sender.sync()) {
      for (; sender.window(1) >= block.size(); sent += block.size()) sender.send_body(1, block);
    }
    EXPECT_LT(sent, 4 << 20);

    client.send_head(3, request("POST"));
    client.send_body(3, block, true);
    answer(server, 3, server.await_end(3).body);
    EXPECT_EQ(client.await_end(3).body, block);
    EXPECT_EQ((upload ? server : client).await_body(1, sent).size(), sent);
    sender.send_body(1, block);
    EXPECT_EQ((upload ? server : client).await_body(1, block.size()), block);
    server.wire().reset();
    EXPECT_EQ(client.await_reset(1), kInternalError);
  }
}

TEST_F(Http2Test, SharesOneConnectionUpToTheOriginsLimit) {
  Http2Peer client = connect();
  for (const std::uint32_t stream : {1, 3, 5})
    client.send_head(stream, request("GET", fmt::format("/{}", stream)), true);
  client.sync();
  Http2Peer first = accept_http2(2);
  Http2Peer second = accept_http2(2);
  answer(second, 1, second.await_head(1).field(":path"));
  for (const std::uint32_t stream : {3, 1}) answer(first, stream, first.await_head(stream).field(":path"));
  for (const std::uint32_t stream : {1, 3, 5})
    EXPECT_EQ(client.await_end(stream).body, fmt::format("/{}", stream));
  EXPECT_FALSE(origin.was_dialled());
}

TEST_F(Http2Test, RequestsThatWaitForOneDialOutliveItsOwnerAndShareItsFailure) {
  Http2Peer client = connect();
  for (const std::uint32_t stream : {1, 3, 5}) client.send_head(stream, request(), true);
  await("a dial", [&] { return origin.was_dialled(); });
  client.reset(1, kCancel);
  client.sync();
  EXPECT_THROW(origin.accept(), Error);
  Wire(Descriptor(::accept(origin.listener(), nullptr, nullptr))).reset();
  for (const std::uint32_t stream : {3, 5}) EXPECT_EQ(client.await_end(stream).field(":status"), "502");
  EXPECT_FALSE(origin.was_dialled());
}

TEST_F(Http2Test, PassesAResetOnInEitherDirectionAndKeepsTheConnections) {
  Http2Peer client = connect();
  for (const std::uint32_t stream : {1, 3, 5, 7}) client.send_head(stream, request(), true);
  Http2Peer server = accept_http2();
  server.await_head(7);
  client.reset(1, kCancel);
  EXPECT_EQ(server.await_reset(1), kCancel);
  record.await_event(Layer::http, Reason::client_gone);

  server.wire().send(headers_frame(3, kOk, false) + frame(FrameType::data, 0, 3, "half") +
                     frame(FrameType::reset, 0, 3, four_bytes(kCancel)));
  EXPECT_EQ(client.await_reset(3), kCancel);
  EXPECT_EQ(client.await_end(3).body, "half");
  EXPECT_FALSE(client.await_end(3).ended);
  server.reset(5, kInternalError);
  EXPECT_EQ(client.await_end(5).field(":status"), "502");
  answer(server, 7, "ok");
  EXPECT_EQ(client.await_end(7).body, "ok");
}

TEST_F(Http2Test, AnOriginThatDiesInMidBodyIsNeverACleanEnd) {
  Http2Peer client = connect();
  client.send_head(1, request(), true);
  Wire old = origin.accept();
  old.read_head();
  old.send("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf");
  old.end_output();
  EXPECT_EQ(client.await_end(1).reset, kInternalError);

  Wire old_client = dial_tls("a.test", port);
  old_client.send(request_for("a.test", port));
  Http2Peer server = accept_http2();
  server.await_head(1);
  server.send_head(1, kOk);
  server.send_body(1, "half");
  old_client.read_through("half");
  server.reset(1, kNoError);
  EXPECT_EQ(old_client.await_end(), Ending::truncated);
  EXPECT_EQ(old_client.rest(), "\r\n");

  // A body that falls short of its length.
  client.send_head(3, request(), true);
  server.await_head(3);
  server.send_head(3, kOk + Headers{{"content-length", "9"}});
  client.await_head(3);
  server.send_body(3, "half", true);
  EXPECT_EQ(client.await_end(3).reset, kInternalError);
}

TEST_F(Http2Test, SendsAgainWhatAGoawayOrARefusalLeftOutAndNothingElse) {
  Http2Peer client = connect();
  for (const std::uint32_t stream : {1, 3}) {
    client.send_head(stream, request("POST"));
    client.send_body(stream, "first half, ");
  }
  Http2Peer first = accept_http2();
  first.await_body(3, 12);
  first.go_away(1);
  Http2Peer second = accept_http2();
  client.send_body(3, "second half", true);
  second.await_end(1);
  second.reset(1, kRefusedStream);
  Http2Peer third = accept_http2();
  EXPECT_EQ(third.await_end(1).field("x-api-key"), kSecret);
  answer(third, 1, third.await_end(1).body);
  EXPECT_EQ(client.await_end(3).body, "first half, second half");
  // It went out three times, of which the first was cut short.
  EXPECT_EQ(record.await_event(Layer::http, Reason::allowed).bytes_out,
            3 * request_for("a.test", port, "POST /").size() + 12 + 23 + 23);

  first.wire().reset();
  EXPECT_EQ(client.await_end(1).field(":status"), "502");
  EXPECT_FALSE(origin.was_dialled());
}

TEST_F(Http2Test, OutlastsAnOriginThatServesOneRequestAConnectionButNotOneThatServesNone) {
  constexpr std::uint32_t kRequests = 24;
  Http2Peer client = connect();
  for (std::uint32_t i = 0; i < kRequests; ++i) client.send_head(2 * i + 1, request("POST"), true);
  client.sync();
  std::list<Http2Peer> servers;
  for (std::uint32_t left = kRequests; left > 0; --left) {
    Http2Peer& server = servers.emplace_back(accept_http2());
    server.await_head(2 * left - 1);
    server.go_away(1);
    answer(server, 1, "ok");
  }
  for (std::uint32_t i = 0; i < kRequests; ++i) EXPECT_EQ(client.await_end(2 * i + 1).body, "ok");

  client.send_head(99, request("POST"), true);
  for (int i = 0; i < 4; ++i) servers.emplace_back(accept_http2()).go_away(0);
  EXPECT_EQ(client.await_end(99).field(":status"), "502");
  EXPECT_FALSE(origin.was_dialled());
}

TEST_F(Http2Test, SendsAgainOnlyWhatIsIdempotentWhenAKeptConnectionDies) {
  Http2Peer client = connect();
  client.send_head(1, request(), true);
  Http2Peer stale = accept_http2();
  answer(stale, stale.await_request(), "warm");
  client.await_end(1);
  client.send_head(3, request("POST"), true);
  client.send_head(5, request("PUT"));
  client.send_body(5, "body", true);
  stale.await_end(5);
  stale.wire().reset();
  EXPECT_EQ(client.await_end(3).field(":status"), "502");
  Http2Peer fresh = accept_http2();
  EXPECT_EQ(fresh.await_end(1).field(":method"), "PUT");
  answer(fresh, 1, fresh.await_end(1).body);
  EXPECT_EQ(client.await_end(5).body, "body");
}

TEST_F(Http2Test, FallsBackWhenTheOriginRequiresHttp1) {
  Http2Peer client = connect();
  client.send_head(1, request("POST"), true);
  Http2Peer server = accept_http2();
  server.reset(server.await_request(), kHttp11Required);
  EXPECT_THAT(origin.accept().read_head(), StartsWith("POST / HTTP/1.1"));
}

TEST_F(Http2Test, CutsOnlyTheStreamThatANewPolicyForbids) {
  Http2Peer client = connect();
  client.send_head(1, request("GET", "/gone"), true);
  client.send_head(3, request("GET", "/kept"), true);
  Http2Peer server = accept_http2();
  server.await_head(3);
  configuration.policy.egress[0].http = {{.paths = {"/kept"}}};
  configuration.credentials["model"].value = Secret("sk-rotated-secret");
  configure();
  EXPECT_EQ(client.await_reset(1), kInternalError);
  EXPECT_EQ(server.await_reset(1), kCancel);
  answer(server, 3, "ok");
  EXPECT_EQ(client.await_end(3).body, "ok");
  client.send_head(5, request("GET", "/kept"), true);
  EXPECT_EQ(server.await_head(5).field("x-api-key"), "sk-rotated-secret");
  allow({});
  EXPECT_EQ(client.wire().await_end(), Ending::reset);
  record.await_event(Layer::http, Reason::policy_changed, 2);
}

TEST_F(Http2Test, ADrainSendsGoawayAndFinishesOpenStreams) {
  Http2Peer client = connect();
  client.send_head(1, request(), true);
  Http2Peer server = accept_http2();
  server.await_head(1);
  EXPECT_EQ(agent().request(MessageType::drain), "");
  EXPECT_EQ(client.await_goaway(), std::pair(0x7fffffffU, kNoError));
  EXPECT_EQ(client.await_goaway(), std::pair(1U, kNoError));
  answer(server, 1, "ok");
  EXPECT_EQ(client.await_end(1).body, "ok");
  EXPECT_EQ(client.wire().await_end(), Ending::clean);
  client.wire().end_output();
  await("the worker to exit", [&] { return has_exited(); });
}

}  // namespace
}  // namespace postern::rig
