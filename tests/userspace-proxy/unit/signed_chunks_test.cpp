// Bodies of signed chunks: against AWS's published examples, and through the request pipeline.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <deque>

#include "tests/userspace-proxy/fuzz/worker_parts.hpp"
#include "userspace-proxy/http/fields.hpp"
#include "userspace-proxy/pipeline/exchange.hpp"

namespace postern::proxy {
namespace {

using sigv4::ChunkSigner;
using testing::HasSubstr;

constexpr std::string_view kExampleKeys = "AKIAIOSFODNN7EXAMPLE:wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY";
constexpr std::string_view kRotatedKeys = "AKIAROTATED:the-secret-key-that-comes-next";
const std::string kDummySignature(sigv4::kSignatureSize, '0');

// Keeps what it is given.
struct Receiver : Stream {
  void on_head(Head& head) override {
    status = head.status;
    authorization = value_of(head.fields, "authorization");
    time = value_of(head.fields, "x-amz-date");
  }
  void on_body(std::string_view bytes) override { body += bytes; }
  void on_end(Fields&) override { ended = true; }
  void on_abort(const Fault&) override { aborted = true; }
  bool ready() const override { return true; }
  void on_ready() override {}
  ByteSink sink() {
    return [this](std::string_view bytes) { on_body(bytes); };
  }

  int status = 0;
  std::string authorization;
  std::string time;
  std::string body;
  bool ended = false;
  bool aborted = false;
};

// The last chunk has no line end of its own.
std::string chunk_of(std::string_view data, std::string_view signature = kDummySignature) {
  return fmt::format("{:X};chunk-signature={}\r\n{}{}", data.size(), signature, data,
                     data.empty() ? "" : "\r\n");
}

sigv4::SignatureChain chain_of(std::string_view seed, std::string_view keys = kExampleKeys,
                               std::string_view time = "20130524T000000Z") {
  return {sigv4::Keys::parse(keys).value(), {"us-east-1", "s3"}, time, seed};
}

// What the origin gets, or the fault's detail.
std::string signed_anew(std::string_view body, bool has_trailer, std::string_view seed = kDummySignature,
                        std::size_t piece = SIZE_MAX) {
  std::size_t held = 0;
  Receiver origin;
  ChunkSigner signer(chain_of(seed), has_trailer, held);
  for (; !body.empty(); body.remove_prefix(std::min(piece, body.size()))) {
    if (const auto fault = signer.on_body(body.substr(0, piece), SIZE_MAX, origin.sink()))
      return fault->detail;
  }
  const auto fault = signer.on_end(origin.sink());
  return fault ? fault->detail : origin.body;
}

std::string example_chunks(std::string_view first, std::string_view second, std::string_view last) {
  return chunk_of(std::string(65536, 'a'), first) + chunk_of(std::string(1024, 'a'), second) +
         chunk_of("", last);
}

const std::string kDummyChunks = example_chunks(kDummySignature, kDummySignature, kDummySignature);

TEST(SignedChunks, GetTheSignaturesOfS3sDocumentationHoweverTheyArrive) {
  const std::string expected =
      example_chunks("ad80c730a21e5b8d04586a2213dd63b9a0e99e0e2307b0ade35a65485a288648",
                     "0055627c9e194cb4542bae2aa5492e3c1575bbb81b612b7d234b86a503ef5497",
                     "b6c6ea8a5354eaf15b3cb7646744f4275b71ea724fed81ceb9323e279d449df9");
  for (const std::size_t piece : {1, 7, 16384, 1 << 20}) {
    EXPECT_TRUE(signed_anew(kDummyChunks + "\r\n", false,
                            "4f232c4386841ef735655705268965c44a0e4690baa4adea153f7db9fa80a0a9",
                            piece) == expected + "\r\n")
        << piece;
  }
}

TEST(SignedChunks, GetItsTrailersSignatureHoweverAClientWritesTheTrailer) {
  const std::string expected =
      example_chunks("b474d8862b1487a5145d686f57f013e54db672cee1c953b3010fb58501ef5aa2",
                     "1c1344b170168f8e65b41376b44b20fe354e373826ccbbe2c1d40a8cae51e5c7",
                     "2ca2aba2005185cf7159c6277faf83795951dd77a3a99e6e65d5c9f85863f992");
  for (const char* checksum : {"x-amz-checksum-crc32c:sOO8/Q==\r\n", "x-amz-checksum-crc32c:sOO8/Q==\n\r\n",
                               "X-Amz-Checksum-CRC32C: sOO8/Q==\r\n"}) {
    const auto trailer = [&](std::string_view signature) {
      return fmt::format("{}x-amz-trailer-signature:{}\r\n\r\n", checksum, signature);
    };
    EXPECT_TRUE(signed_anew(kDummyChunks + trailer(kDummySignature), true,
                            "106e2a8a18243abcf37539882f36619c00e2dfc72633413f02d3b74544bfeb8e") ==
                expected + trailer("d81f82fc3505edab99d459891051a732e8730629a2e4a59689829ca17fe2e435"))
        << checksum;
  }
}

TEST(SignedChunks, ThatAreMalformedAreRefusedByCause) {
  const std::string last = chunk_of("");
  const std::string extension = last.substr(1);
  for (const auto& [body, cause] : std::vector<std::pair<std::string, const char*>>{
           {"4\r\ndata\r\n", "does not begin with"},
           {"-1" + extension, "does not begin with"},
           {"10000000000000000" + extension, "does not begin with"},
           {chunk_of("data", "short"), "does not begin with"},
           {"1000001" + extension, "may take 16 MiB"},
           {"3" + extension + "data\r\n", "not of the size"},
           {chunk_of("data"), "ends before its last chunk"},
           {std::string(2000, '0'), "over 1024 bytes"},
           {last + std::string(2000, '\n'), "over 1024 bytes"},
           {last + "\r\n" + chunk_of("more"), "something follows"}}) {
    EXPECT_THAT(signed_anew(body, false), HasSubstr(cause));
  }
  const std::string signature = "x-amz-trailer-signature:" + kDummySignature + "\r\n";
  EXPECT_THAT(signed_anew(last + "x-amz-checksum-crc32:AAAAAA==\r\n\r\n", true),
              HasSubstr("has no x-amz-trailer"));
  EXPECT_THAT(signed_anew(last + "x-amz-acl:public-read\r\n" + signature, true), HasSubstr("only checksums"));
  EXPECT_THAT(signed_anew(last + signature + "x-amz-checksum-crc32:AAAAAA==\r\n", true),
              HasSubstr("something follows"));
}

TEST(SignedChunks, ShareOneBoundAndGiveTheirShareBack) {
  std::size_t held = 0;
  Receiver origin;
  const std::string chunk = chunk_of(std::string(600, 'a'));
  {
    ChunkSigner first(chain_of(""), false, held);
    EXPECT_FALSE(first.on_body(chunk + chunk + chunk, 1000, origin.sink()));
    EXPECT_EQ(ChunkSigner(chain_of(""), false, held).on_body(chunk, 1000, origin.sink()).value().reason,
              Reason::memory_limit);
  }
  EXPECT_EQ(held, 0);
}

class ChunkedUpload : public testing::Test, public Origins {
 protected:
  static Configuration signing_with(std::string_view keys, std::optional<std::uint64_t> max_upload = {}) {
    const Injection injection{
        .credential = "aws", .kind = Injection::Kind::sigv4, .region = "us-east-1", .service = "s3"};
    const EgressRule rule{
        .hosts = {"s3.test"}, .ports = {443}, .inject = {injection}, .max_upload = max_upload};
    return {.policy = {.egress = {rule}}, .credentials = {{"aws", {Secret(keys)}}}};
  }

  void request(const Route&, Borrower& asking) override {
    borrower = &asking;
    asking.on_origin(connections.emplace_back(), {}, true);
  }
  void withdraw(Borrower&) override {}

  void reconfigure(const Configuration& configuration) {
    const LiveSettings old = std::exchange(parts.settings, std::make_unique<Settings>(configuration));
    exchange.review();
  }
  void end() {
    Fields no_trailers;
    exchange.on_end(no_trailers);
  }

  // The body as it must be, after the head that the origin was given.
  static std::string body_for(const Receiver& origin, std::string_view keys) {
    auto chain = chain_of(origin.authorization.substr(origin.authorization.size() - sigv4::kSignatureSize),
                          keys, origin.time);
    std::string expected;
    for (const char* data : {"one", "two", ""}) expected += chunk_of(data, chain.sign_chunk(data));
    return expected + "\r\n";
  }

  const std::string body = chunk_of("one") + chunk_of("two") + chunk_of("") + "\r\n";
  const std::size_t midway = chunk_of("one").size() + 20;
  WorkerParts parts{signing_with(kExampleKeys)};
  Pipeline pipeline{parts.settings, parts.recorder, *this};
  const Destination destination{.host = "s3.test", .dialled = {.port = 443}, .protocol = Protocol::tls};
  Head head{.method = "PUT",
            .host = "s3.test",
            .path = "/bucket/key",
            .fields = {{"x-amz-content-sha256", "STREAMING-AWS4-HMAC-SHA256-PAYLOAD"}},
            .has_body = true};
  std::deque<Receiver> connections;
  Borrower* borrower = nullptr;
  Receiver client;
  Exchange exchange{pipeline, destination, client};
};

TEST_F(ChunkedUpload, StreamsAndEndsWithTheKeyThatItBeganWith) {
  exchange.on_head(head);
  exchange.on_body(body.substr(0, midway));
  EXPECT_EQ(connections.at(0).body.size(), chunk_of("one").size());
  reconfigure(signing_with(kRotatedKeys));
  exchange.on_body(body.substr(midway));
  end();
  EXPECT_EQ(connections.at(0).body, body_for(connections.at(0), kExampleKeys));
  EXPECT_TRUE(connections.at(0).ended);
}

TEST_F(ChunkedUpload, IsSignedFromItsStartOnEachNewConnection) {
  exchange.on_head(head);
  exchange.on_body(body.substr(0, midway));
  reconfigure(signing_with(kRotatedKeys));
  borrower->on_unprocessed({Reason::origin_failed});
  exchange.on_body(body.substr(midway));
  end();
  borrower->on_unanswered({Reason::origin_failed});
  for (const std::size_t retry : {1, 2}) {
    EXPECT_EQ(connections.at(retry).body, body_for(connections.at(retry), kRotatedKeys));
    EXPECT_TRUE(connections.at(retry).ended);
  }
  EXPECT_EQ(pipeline.payload_bytes, 0);
}

TEST_F(ChunkedUpload, IsBrokenOffAtMaxUpload) {
  reconfigure(signing_with(kExampleKeys, 1000));
  exchange.on_head(head);
  for (int count = 0; count < 20; ++count) exchange.on_body(chunk_of("one"));
  EXPECT_THAT(connections.at(0).body.size(), testing::AllOf(testing::Gt(500), testing::Le(1000)));
  EXPECT_TRUE(connections.at(0).aborted);
  EXPECT_THAT(client.body, HasSubstr("upload-limit"));
}

TEST_F(ChunkedUpload, ThatEndsBadlyNeverGivesTheOriginItsLastChunk) {
  exchange.on_head(head);
  exchange.on_body(body + "more");
  end();
  EXPECT_EQ(connections.at(0).body.size(), 2 * chunk_of("one").size());
  EXPECT_TRUE(connections.at(0).aborted);
  EXPECT_EQ(client.status, 400);
}

}  // namespace
}  // namespace postern::proxy
