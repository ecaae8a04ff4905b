// HTTP/1.1 from end to end, in the clear and over TLS.
#include <gmock/gmock.h>

#include "tests/userspace-proxy/rig/bench.hpp"
#include "tests/userspace-proxy/rig/faults.hpp"

namespace postern::rig {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

constexpr std::string_view kChunkedReply = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";
constexpr std::string_view kChunked = "Transfer-Encoding: chunked\r\n";

struct Http1Test : testing::TestWithParam<Protocol>, Bench {
  Http1Test() { allow({injecting("a.test", port, GetParam())}); }

  Wire connect() { return secure ? dial_tls("a.test", port) : dial("a.test", port); }
  std::string request(std::string_view line = "GET /", std::string_view fields = {}) const {
    return request_for("a.test", port, line, fields);
  }
  // The origin's end of a new connection, once it has read the request's head.
  Wire begin(Wire& client, const std::string& bytes) {
    client.send(bytes);
    Wire server = origin.accept();
    seen = server.read_head();
    return server;
  }
  // Leaves a connection in the pool.
  Wire warm(Wire& client) {
    Wire server = begin(client, request());
    server.send(reply_with("warm"));
    EXPECT_EQ(client.read_message().body, "warm");
    return server;
  }

  const bool secure = GetParam() == Protocol::tls;
  Origin origin = secure ? Origin(make_server(origin_authority, "a.test")) : Origin();
  const std::uint16_t port = origin.port();
  std::string seen;
};

INSTANTIATE_TEST_SUITE_P(Both, Http1Test, testing::Values(Protocol::http, Protocol::tls),
                         [](const auto& test) { return test.param == Protocol::tls ? "Tls" : "Plain"; });

TEST_P(Http1Test, DropsHopByHopFieldsAndAnOfferOfHttp2) {
  Wire client = connect();
  Wire server = begin(client, request("GET /",
                                      "Connection: Upgrade, X-Hop\r\nUpgrade: h2c\r\nX-Hop: 1\r\n"
                                      "Proxy-Authorization: x\r\nKeep-Alive: 5\r\nX-Kept: 1\r\n"));
  EXPECT_EQ(seen, request("GET /", "X-Kept: 1\r\nx-api-key: sk-real-secret\r\n"));
  server.send("HTTP/1.1 101 Switching Protocols\r\nUpgrade: h2c\r\nConnection: Upgrade\r\n\r\n");
  EXPECT_EQ(client.read_message().status(), 502);
}

TEST_P(Http1Test, HandsOnEachEventOfAStreamAtOnce) {
  Wire client = connect();
  Wire server = begin(client, request());
  server.send(kChunkedReply);
  EXPECT_EQ(client.read_head(), kChunkedReply);
  for (int event = 0; event < 3; ++event) {
    server.send("7\r\ndata: 1\r\n");
    EXPECT_EQ(client.read(12), "7\r\ndata: 1\r\n");
  }
}

TEST_P(Http1Test, CarriesTrailersBothWaysButNoRivalOfTheCredential) {
  Wire client = connect();
  client.send(request("POST /", kChunked) +
              "2;note=x\r\nhi\r\n0\r\nSum: 1\r\nX-Api-Key: own\r\nHost: b.test\r\n\r\n");
  Wire server = origin.accept();
  const HttpMessage upload = server.read_message();
  EXPECT_EQ(upload.body, "hi");
  EXPECT_EQ(upload.trailers, "Sum: 1\r\n");
  server.send(std::string(kChunkedReply) + "0\r\ngrpc-status: 0\r\n\r\n");
  EXPECT_EQ(client.read_message().trailers, "grpc-status: 0\r\n");
}

TEST_P(Http1Test, Moves64MiBWithALengthAndChunked) {
  const std::string body = pattern(64 << 20);
  const std::string chunks =
      fmt::format("4\r\n{}\r\n{:x}\r\n{}\r\n0\r\n\r\n", body.substr(0, 4), body.size() - 4, body.substr(4));
  for (const bool chunked : {false, true}) {
    const std::string framing =
        chunked ? std::string(kChunked) : fmt::format("Content-Length: {}\r\n", body.size());
    Wire client = connect();
    auto echo = std::async(std::launch::async, [&] {
      Wire server = origin.accept();
      const HttpMessage upload = server.read_message();
      EXPECT_THAT(upload.head, HasSubstr(kSecret));
      EXPECT_TRUE(upload.body == body);
      server.send("HTTP/1.1 200 OK\r\nConnection: close\r\n" + framing + "\r\n");
      server.send(chunked ? chunks : body);
      server.await_end();
    });
    client.send(request("PUT /", framing));
    client.send(chunked ? chunks : body);
    EXPECT_TRUE(client.read_message().body == body);
    echo.get();
  }
}

TEST_P(Http1Test, RelaysInterimRepliesAndLeavesExpectToTheOrigin) {
  Wire client = connect();
  Wire server = begin(client, request("POST /", "Expect: 100-continue\r\nContent-Length: 2\r\n"));
  EXPECT_THAT(seen, HasSubstr("Expect: 100-continue"));
  server.send("HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 100 Continue\r\n\r\n");
  EXPECT_EQ(client.read_head(), "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n");
  EXPECT_EQ(client.read_head(), "HTTP/1.1 100 Continue\r\n\r\n");
  client.send("hi");
  EXPECT_EQ(server.read(2), "hi");
  server.send(reply_with("ok"));
  EXPECT_EQ(client.read_head(), "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n");
}

TEST_P(Http1Test, AnswersPipelinedRequestsInOrderWithAndWithoutBodies) {
  Wire client = connect();
  Wire server = begin(client, request("HEAD /") + request() + request("TRACE /") + request() + request());
  for (const char* reply :
       {"HTTP/1.1 200 OK\r\nContent-Length: 50\r\n\r\n", "HTTP/1.1 204 No Content\r\n\r\n"}) {
    server.send(reply);
    EXPECT_EQ(client.read_head(), reply);
    server.read_head();
  }
  EXPECT_EQ(client.read_message().status(), 403);
  server.send("HTTP/1.1 304 Not Modified\r\nContent-Length: 50\r\n\r\n");
  EXPECT_THAT(client.read_head(), StartsWith("HTTP/1.1 304"));
  server.read_head();
  server.send(reply_with("last"));
  EXPECT_EQ(client.read_message().body, "last");
  EXPECT_FALSE(origin.was_dialled());
}

TEST_P(Http1Test, ChunksAReplyThatEndsWithItsConnection) {
  Wire client = connect();
  Wire server = begin(client, request());
  server.send("HTTP/1.0 200 OK\r\n\r\nall of it");
  server.end_output();
  EXPECT_EQ(client.read_message().body, "all of it");
  warm(client);
}

TEST_P(Http1Test, GivesAnHttp10ClientNeitherChunksNorInterimReplies) {
  Wire client = connect();
  Wire server = begin(client, "GET / HTTP/1.0\r\n\r\n");
  EXPECT_EQ(seen, request("GET /", "x-api-key: sk-real-secret\r\n"));
  server.send("HTTP/1.1 100 Continue\r\n\r\n" + std::string(kChunkedReply) + "2\r\nhi\r\n0\r\n\r\n");
  EXPECT_EQ(client.await_end(), Ending::clean);
  EXPECT_EQ(client.rest(), "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nhi");
}

TEST_P(Http1Test, AnOriginThatDiesInMidBodyIsNeverACleanEnd) {
  for (const std::string& part :
       {std::string(kChunkedReply) + "4\r\nhalf\r\n", std::string("HTTP/1.1 200 OK\r\n\r\nhalf"),
        std::string("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf")}) {
    for (const bool http11 : {true, false}) {
      Wire client = connect();
      Wire server = begin(client, http11 ? request() : "GET / HTTP/1.0\r\n\r\n");
      server.send(part);
      const std::string head = client.read_through("half");
      server.reset();
      const Ending ending = client.await_end();
      EXPECT_THAT(client.rest(), Not(HasSubstr("0\r\n")));
      if (secure) EXPECT_NE(ending, Ending::clean) << part;
      if (!http11 && head.find("Content-Length") == std::string::npos)
        EXPECT_EQ(ending, Ending::reset) << part;
    }
  }
  EXPECT_EQ(record.await_event(Layer::http, Reason::origin_failed, 6).status, 200);
}

TEST_P(Http1Test, DeliversAnEarlyReplyDuringAnUpload) {
  Wire client = connect();
  Wire server = begin(client, request("POST /", "Content-Length: 1000000\r\n") + "the first of it");
  server.send("HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno");
  server.end_output();
  const HttpMessage reply = client.read_message();
  EXPECT_EQ(reply.status(), 413);
  EXPECT_THAT(reply.head, HasSubstr("Connection: close"));
  EXPECT_EQ(client.await_end(), Ending::clean);
  EXPECT_EQ(record.await_event(Layer::http, Reason::allowed).status, 413);
}

TEST_P(Http1Test, GoesOnUploadingAfterAnEarlyReply) {
  Wire client = connect();
  Wire server = begin(client, request("POST /", "Content-Length: 4\r\n"));
  server.send(reply_with("early"));
  EXPECT_EQ(client.read_message().body, "early");
  client.send("late");
  EXPECT_EQ(server.await_end(), Ending::clean);
  EXPECT_EQ(server.rest(), "late");
}

TEST_P(Http1Test, ARefusalReachesAClientThatIsStillUploading) {
  Wire client = connect();
  client.send(request("TRACE /", "Content-Length: 1000000\r\n") + pattern(1000000));
  EXPECT_EQ(client.read_message().status(), 403);
}

TEST_P(Http1Test, RefusesAmbiguousFramingAndTakesNothingAfterIt) {
  Wire client = connect();
  client.send(request("POST /", "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n") + "0\r\n\r\n" +
              request());
  EXPECT_EQ(client.read_message().status(), 400);
  EXPECT_EQ(client.await_end(), Ending::clean);
  EXPECT_EQ(client.rest(), "");
  EXPECT_FALSE(origin.was_dialled());
}

TEST_P(Http1Test, ABrokenUploadNeverLooksCompleteToTheOrigin) {
  Wire client = connect();
  Wire server = begin(client, request("POST /", kChunked));
  client.send("zz\r\n");
  EXPECT_EQ(client.read_message().status(), 400);
  EXPECT_EQ(server.await_end(), Ending::reset);
}

TEST_P(Http1Test, TellsTheOriginWhenTheClientGivesUp) {
  Wire client = connect();
  Wire server = begin(client, request());
  server.send(kChunkedReply);
  client.read_head();
  client.end_output();
  EXPECT_EQ(server.await_end(), Ending::reset);
  EXPECT_EQ(record.await_event(Layer::http, Reason::client_gone).credentials, "model");
}

TEST_P(Http1Test, AnswersAClientThatHasClosedOnlyItsOutput) {
  Wire client = connect();
  client.send(request());
  client.end_output();
  Wire server = origin.accept();
  server.read_head();
  ask("a.test");  // the worker has had a turn
  server.send(reply_with("ok"));
  EXPECT_EQ(client.read_message().body, "ok");
  EXPECT_EQ(client.await_end(), Ending::clean);
}

TEST_P(Http1Test, SendsAPostAgainThatCrossedTheOriginsCloseOnTheWire) {
  Wire client = connect();
  Wire stale = warm(client);
  set_deaf(stale.fd(), true);
  const std::uint64_t earlier = record.reader().counters().bytes_out;
  client.send(request("POST /once", "Content-Length: 4\r\n") + "body");
  await_dropped_packet(stale.fd());
  await("the body to be sent",
        [&] { return record.reader().counters().bytes_out == earlier + request("POST /once").size() + 4; });
  stale.end_output();
  Wire fresh = origin.accept();
  fresh.send(reply_with(fresh.read_message().body));
  EXPECT_EQ(client.read_message().body, "body");

  // This one the origin has received, so it may have acted on it.
  client.send(request("POST /twice"));
  fresh.read_head();
  fresh.end_output();
  EXPECT_EQ(client.read_message().status(), 502);
  EXPECT_FALSE(origin.was_dialled());
}

TEST_P(Http1Test, SharesAKeptConnectionBetweenClients) {
  Wire first = connect();
  Wire server = warm(first);
  Wire second = connect();
  second.send(request("POST /second", "Content-Length: 1\r\n") + "x");
  EXPECT_THAT(server.read_message().head, StartsWith("POST /second"));
}

TEST_P(Http1Test, ReplacesAKeptConnectionThatHasEndedOrSpokenUnasked) {
  Wire client = connect();
  for (const bool speaks : {true, false}) {
    Wire server = warm(client);
    speaks ? server.send(reply_with("unasked")) : server.end_output();
    server.await_end();
  }
  warm(client);
}

TEST_P(Http1Test, ResendsOnlyWhatIsIdempotentWhenAKeptConnectionDies) {
  Wire client = connect();
  Wire stale = warm(client);
  client.send(request("GET /again"));
  stale.read_head();
  stale.reset();
  Wire fresh = origin.accept();
  EXPECT_EQ(fresh.read_head(), request("GET /again", "x-api-key: sk-real-secret\r\n"));
  fresh.send(reply_with("ok"));
  EXPECT_EQ(client.read_message().body, "ok");

  client.send(request("POST /once"));
  fresh.read_head();
  fresh.reset();
  EXPECT_EQ(client.read_message().status(), 502);
  EXPECT_FALSE(origin.was_dialled());
}

TEST_P(Http1Test, KeepsNoConnectionOnWhichABodyMayGoUnread) {
  Wire client = connect();
  Wire server = begin(client, request("GET /", "Content-Length: 1\r\n") + "x");
  EXPECT_THAT(seen, HasSubstr("Connection: close"));
  server.send(reply_with("ok"));
  EXPECT_EQ(server.await_end(), Ending::clean);
}

TEST_P(Http1Test, AKeptConnectionDoesNotCrossToARuleWithOtherAddresses) {
  EgressRule inside = injecting("a.test", port, GetParam());
  inside.http = {{.paths = {"/"}}};
  EgressRule outside = rule_for("a.test", port, GetParam());
  outside.allow_addresses.clear();
  allow({inside, outside});
  Wire client = connect();
  Wire server = warm(client);
  client.send(request("GET /other"));
  EXPECT_THAT(client.read_message().body, HasSubstr("private-address"));
  client.send(request());
  EXPECT_THAT(server.read_head(), StartsWith("GET / "));
}

}  // namespace
}  // namespace postern::rig
