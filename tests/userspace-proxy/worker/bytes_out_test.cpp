// What a request adds to bytesOut: all that it took to the origin, wherever in the request that was.
#include <gmock/gmock.h>

#include "tests/userspace-proxy/worker/exchange_scene.hpp"

namespace postern::rig {
namespace {

struct BytesOutTest : ExchangeScene {
  std::uint64_t recorded(Reason reason, std::size_t nth = 1) {
    return record.await_event(Layer::http, reason, nth).bytes_out;
  }

  const std::string data = std::string(20000, 'x');
};

TEST_F(BytesOutTest, CountsThePathTheQueryAndTheHeadersButNoCredential) {
  allow({rule});
  std::size_t requests = 0;
  std::uint64_t total = 0;
  for (const std::string& text : {request(), request("GET /" + data), request("GET /?q=" + data),
                                  request("GET /", "X-Data: " + data + "\r\n")}) {
    EXPECT_THAT(relay(text).head, testing::HasSubstr(kKey));
    EXPECT_EQ(recorded(Reason::allowed, ++requests), text.size());
    total += text.size();
  }
  EXPECT_EQ(record.reader().counters().bytes_out, total);
}

TEST_F(BytesOutTest, CountsTrailersAndAgreesWithTheBudgetToTheByte) {
  const std::string trailer = "X-Data: " + data + "\r\n";
  const std::string text = request("PUT /", kChunkedField) + chunk("body") + "0\r\n" + trailer + "\r\n";
  const std::uint64_t size = request("PUT /").size() + 4 + trailer.size();
  rule.max_upload = size + request().size() - 1;
  allow({rule});
  EXPECT_THAT(relay(text).trailers, testing::HasSubstr(data));
  EXPECT_EQ(recorded(Reason::allowed), size);
  expect_refused(request(), Reason::upload_limit);
  ++*rule.max_upload;
  allow({rule});
  relay(request());
  EXPECT_EQ(record.reader().counters().bytes_out, *rule.max_upload);
}

TEST_F(BytesOutTest, ARequestThatReachedNoOriginSentNothing) {
  const Descriptor closed = bind_loopback(SOCK_STREAM);
  const std::uint16_t closed_port = endpoint_of(closed.get()).port;
  rule.http = {{.methods = {"GET"}}};
  allow({rule, injecting("b.test", closed_port)});
  expect_refused(with_body("POST /" + data, "body"), Reason::request_not_allowed);
  EXPECT_EQ(recorded(Reason::request_not_allowed), 0);

  Wire unserved = dial_tls("b.test", closed_port);
  unserved.send(request_for("b.test", closed_port, "GET /" + data));
  EXPECT_EQ(unserved.read_message().status(), 502);
  EXPECT_EQ(recorded(Reason::connect_failed), 0);

  relay(request());
  EXPECT_EQ(record.reader().counters().bytes_out, request().size());
}

TEST_F(BytesOutTest, ARequestThatIsRefusedHalfwayCountsWhatHadLeft) {
  rule.max_upload = 1000;
  allow({rule});
  Wire sender = dial_tls("a.test", port);
  sender.send(request("PUT /", kChunkedField) + chunk("fits"));
  Wire receiver = origin.accept();
  receiver.read_through("fits\r\n");
  sender.send(chunk(data));
  EXPECT_EQ(recorded(Reason::upload_limit), request("PUT /").size() + 4);
}

}  // namespace
}  // namespace postern::rig
