// What the HTTP/2 codecs refuse: ambiguous messages, floods and what is past a limit.
#include "tests/userspace-proxy/worker/http2_scene.hpp"

namespace postern::rig {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

struct Http2RefusalTest : testing::Test, Http2Scene {
  void expect_service(Http2Peer& client, std::uint32_t stream) {
    client.send_head(stream, request("GET", "/control"), true);
    Wire server = origin.accept();
    EXPECT_THAT(server.read_head(), StartsWith("GET /control HTTP/1.1\r\n"));
    server.send(reply_with("ok"));
    EXPECT_EQ(client.await_end(stream).body, "ok");
  }
};

TEST_F(Http2RefusalTest, NothingThatHttp1WouldReadDifferentlyReachesTheOrigin) {
  const Headers post = request("POST");
  const std::vector<Headers> requests{
      post + Headers{{"transfer-encoding", "chunked"}},
      post + Headers{{"Transfer-Encoding", "chunked"}},
      post + Headers{{"transfer-encoding ", "chunked"}},
      post + Headers{{"content-length", "5"}},
      post + Headers{{"content-length", "0"}, {"content-length", "0"}},
      post + Headers{{"content-length", "+0"}},
      post + Headers{{"connection", "x-api-key"}},
      post + Headers{{"upgrade", "websocket"}},
      post + Headers{{"te", "chunked"}},
      post + Headers{{"x", "1\r\nContent-Length: 9"}},
      post + Headers{{"x", "1\nHost: b.test"}},
      post + Headers{{"x", std::string("a\0b", 3)}},
      post + Headers{{"x: 1\r\ny", "2"}},
      post + Headers{{"x:y", "2"}},
      post + Headers{{"", "2"}},
      post + Headers{{":path", "/second"}},
      post + Headers{{":protocol", "websocket"}},
      post + Headers{{"host", "a.test"}, {"host", "b.test"}},
      request("GET / HTTP/1.1\r\nX:"),
      request("GET /other"),
      request("GET", "/ HTTP/1.1"),
      request("GET", "/\r\nHost: b.test"),
      request("GET", "/a\tb"),
      request("GET", "/a#b"),
      request("GET", "https://b.test/"),
      request("GET", "*"),
      request("GET", ""),
      {{":method", "GET"}, {":scheme", "https"}, {":path", "/"}},
      {{":method", "GET"}, {":scheme", "other"}, {":authority", "a.test"}, {":path", "b.test"}},
  };
  std::size_t count = 0;
  for (const Headers& fields : requests) {
    SCOPED_TRACE(testing::PrintToString(fields));
    Http2Peer client = connect();
    client.send_head(1, fields, true);
    const Http2Message& reply = client.await_end(1);
    EXPECT_TRUE(reply.reset == kProtocolError || reply.field(":status") == "400");
    record.await_event(Layer::http, Reason::bad_request, ++count);
  }
  EXPECT_FALSE(origin.was_dialled());
  Http2Peer client = connect();
  expect_service(client, 1);
}

TEST_F(Http2RefusalTest, ABodyThatBeliesItsLengthNeverBecomesASecondRequest) {
  for (const std::string length : {"0", "2", "99"}) {
    Http2Peer client = connect();
    client.send_head(1, request("POST") + Headers{{"content-length", length}});
    Wire server = origin.accept();
    server.read_head();
    client.send_body(1, "hiGET /second HTTP/1.1\r\nHost: a.test\r\n\r\n", true);
    EXPECT_EQ(client.await_reset(1), kProtocolError);
    EXPECT_EQ(server.await_end(), Ending::reset);
    // Within the length, it is only a body that never ends.
    if (length != "99") EXPECT_EQ(server.rest(), "");
  }
  record.await_event(Layer::http, Reason::bad_request, 3);
}

TEST_F(Http2RefusalTest, AMalformedReplyGets502) {
  Wire client = dial_tls("a.test", port);
  client.send(request_for("a.test", port));
  Http2Peer server = accept_http2();
  for (const Headers& reply :
       {kOk + Headers{{"x", "1\r\nSet-Cookie: a=b"}}, kOk + Headers{{"transfer-encoding", "chunked"}},
        kOk + Headers{{"content-length", "5"}}, Headers{{":status", "101"}}, Headers{{":status", "099"}},
        Headers{{"x", "1"}}, kOk + Headers(3, {"x", std::string(30000, 'x')})}) {
    server.send_head(server.await_request(), reply, true);
    EXPECT_EQ(client.read_message().status(), 502) << reply.back().first;
    client.send(request_for("a.test", port));
  }
  server.send_head(server.await_request(), kOk, true);
  EXPECT_EQ(client.read_message().status(), 200);
}

TEST_F(Http2RefusalTest, ALargeHeadGets431AndTheConnectionGoesOn) {
  Http2Peer client = connect();
  client.send_head(1, request() + Headers(3, {"x", std::string(30000, 'x')}), true);
  EXPECT_EQ(client.await_end(1).field(":status"), "431");

  // One entry of the table, named over and over, unpacks to 40 MB.
  std::string block = encode_fields(request());
  const std::size_t entry = block.size();
  block += encode_fields({{"x", std::string(4000, 'x')}}) + std::string(10000, '\xbe');
  block[entry] = '\x40';
  client.wire().send(frame(FrameType::headers, 5, 3, block));
  EXPECT_TRUE(client.await_end(3).reset);
  record.await_event(Layer::http, Reason::header_limit, 2);
  expect_service(client, 5);
}

TEST_F(Http2RefusalTest, TheHeadsThatOneConnectionHoldsAreLimited) {
  configuration.limits.memory_mib = 32;
  configure();
  Http2Peer client = connect();
  // No refusal can end, and each head after the first unpacks from under 100 bytes to 60 KB.
  std::string frames = frame(FrameType::settings, 0, 0, std::string("\0\4", 2) + four_bytes(0));
  const std::string start = encode_fields(request("TRACE"));
  std::string entry = encode_fields({{"x", std::string(4000, 'x')}});
  entry[0] = '\x40';
  for (std::uint32_t stream = 1; stream < 100; stream += 2) {
    frames +=
        frame(FrameType::headers, 5, stream, start + std::exchange(entry, {}) + std::string(15, '\xbe'));
  }
  client.wire().send(frames);
  EXPECT_THAT(client.await_head(61).field(":status"), Not(""));
  EXPECT_EQ(client.await_reset(99), kInternalError);
  record.await_event(Layer::http, Reason::header_limit);

  client.wire().send(frame(FrameType::settings, 0, 0, std::string("\0\4", 2) + four_bytes(65535)));
  for (std::uint32_t stream = 1; stream < 100; stream += 2) client.await_end(stream);
  client.sync();
  client.wire().send(frame(FrameType::headers, 5, 101, start + std::string(15, '\xbe')));
  EXPECT_THAT(client.await_end(101).body, HasSubstr("unsupported-request"));
  expect_service(client, 103);
}

TEST_F(Http2RefusalTest, EndlessContinuationsEndTheConnection) {
  Http2Peer client = connect();
  std::string frames = frame(FrameType::headers, 1, 1, encode_fields(request()));
  for (int i = 0; i < 100; ++i) frames += frame(FrameType::continuation, 0, 1);
  client.wire().send(frames);
  client.wire().await_end();
  EXPECT_THAT(record.await_event(Layer::http, Reason::frame_flood).detail, HasSubstr("CONTINUATION"));
  EXPECT_FALSE(origin.was_dialled());
}

TEST_F(Http2RefusalTest, AHeadThatIsNeverFinishedEndsTheConnection) {
  Http2Peer client = connect();
  configuration.limits.handshake_seconds = 1;
  configure();
  client.wire().send(frame(FrameType::headers, 1, 1, encode_fields(request())));
  EXPECT_EQ(client.await_goaway().second, kEnhanceYourCalm);
  record.await_event(Layer::http, Reason::handshake_timeout);
}

TEST_F(Http2RefusalTest, AFloodOfResetsEndsTheConnectionWhoeverSendsThem) {
  for (const bool provoked : {false, true}) {
    Http2Peer client = connect();
    std::uint32_t stream = 1;
    const auto send_broken = [&](int count) {
      std::string frames;
      for (int i = 0; i < count; ++i, stream += 2) {
        frames += provoked ? headers_frame(stream, request() + Headers{{"te", "x"}}, true)
                           : headers_frame(stream, request(), true) +
                                 frame(FrameType::reset, 0, stream, four_bytes(kCancel));
      }
      client.wire().send(frames);
    };
    for (int round = 0; round < 20; ++round) {
      send_broken(100);
      client.sync();
    }
    // Up to here it was within the limit. The events of this many denials would hide the one that counts.
    configuration.limits.events = 1000000;
    configure();
    for (int round = 0; round < 40; ++round) send_broken(100);
    EXPECT_EQ(client.await_goaway().second, kEnhanceYourCalm);
    record.await_event(Layer::http, Reason::frame_flood, provoked ? 2 : 1);
  }
  EXPECT_FALSE(origin.was_dialled());
}

TEST_F(Http2RefusalTest, StreamsCountAgainstTheLimitAcrossConnections) {
  configuration.limits.streams = 1;
  configure();
  Http2Peer first = connect();
  Http2Peer second = connect();
  first.send_head(1, request(), true);
  Wire server = origin.accept();
  second.send_head(1, request(), true);
  EXPECT_THAT(second.await_end(1).body, HasSubstr("stream-limit"));
  first.reset(1, kCancel);
  server.await_end();
  expect_service(second, 3);
}

TEST_F(Http2RefusalTest, BytesThatAreNotHttp2AreOnTheRecord) {
  Wire client = dial("a.test", port);
  client.connect_tls("a.test", sandbox_authority.certificate, kAlpnHttp2);
  client.send(request_for("a.test", port));
  client.await_end();
  EXPECT_THAT(client.rest(), Not(HasSubstr("HTTP/1.1")));
  record.await_event(Layer::http, Reason::bad_request);
  EXPECT_FALSE(origin.was_dialled());
}

}  // namespace
}  // namespace postern::rig
