// The masking of replies to range requests.
#include "tests/userspace-proxy/unit/mask_fixture.hpp"

namespace postern::proxy {
namespace {

struct RangeTest : MaskTest {
  // The client's status and Content-Range, from an origin that sends at most `most` bytes at a time.
  std::string ask(const std::string& range, std::size_t most = SIZE_MAX) {
    out.clear();
    ReplyMask mask(secrets, sink);
    Head request{.method = "GET", .fields = {{"Range", range}}};
    mask.prepare(request, true);
    const std::string sent(value_of(request.fields, "range").substr(6));
    const std::size_t dash = sent.find('-');
    const std::size_t last = dash + 1 == sent.size() ? file.size() : std::stoull(sent.substr(dash + 1));
    const std::size_t start = dash == 0 ? file.size() - std::min(last, file.size()) : std::stoull(sent);
    const std::string part = file.substr(start, std::min(most, dash == 0 ? last : last + 1 - start));
    const std::string served = "bytes " + std::to_string(start) + '-' +
                               std::to_string(start + part.size() - 1) + '/' + std::to_string(file.size());
    Head reply{.status = 206, .fields = {{"Content-Range", served}}, .has_body = true, .length = part.size()};
    if (mask.on_head(reply)) return "refused";
    mask.on_body(part);
    Fields no_trailers;
    mask.on_end(no_trailers);
    EXPECT_EQ(reply.length, out.size());
    return std::to_string(reply.status) + ' ' + std::string(value_of(reply.fields, "content-range"));
  }

  const std::string file = noise(60) + kKey + noise(64);
  const std::string masked = noise(60) + kStars + noise(64);
};

TEST_F(RangeTest, EveryRangeIsThatOfTheMaskedWhole) {
  for (std::size_t first = 0; first < file.size(); ++first) {
    const std::string from = std::to_string(first);
    for (std::size_t last = first; last < file.size() + 2; ++last) {
      ASSERT_EQ(ask("bytes=" + from + '-' + std::to_string(last)),
                "206 bytes " + from + '-' + std::to_string(std::min(last, file.size() - 1)) + "/150");
      ASSERT_EQ(out, masked.substr(first, last + 1 - first));
    }
    for (const std::string& range :
         {"bytes=" + from + '-', "bytes=-" + std::to_string(file.size() - first)}) {
      ASSERT_EQ(ask(range), "206 bytes " + from + "-149/150");
      ASSERT_EQ(out, masked.substr(first));
    }
  }
  EXPECT_EQ(ask("bytes=150-"), "416 bytes */150");
  EXPECT_EQ(ask("bytes=0-9223372036854775807"), "206 bytes 0-149/150");
}

TEST_F(RangeTest, AnOriginThatSendsLessCannotBeMadeToSplitASecret) {
  for (std::size_t most = 1; most < file.size(); ++most) {
    if (ask("bytes=0-", most) != "refused") EXPECT_EQ(out, masked.substr(0, out.size()));
  }
  EXPECT_THAT(ask("bytes=0-", 140), testing::StartsWith("206 bytes 0-"));
}

TEST_F(RangeTest, SeveralRangesAreNotAskedForAndNotAccepted) {
  for (const Field& answer :
       {Field{"Content-Range", "bytes 60-65/150"}, {"Content-Type", "multipart/byteranges; boundary=b"}}) {
    ReplyMask mask(secrets, sink);
    Head request{.method = "GET", .fields = {{"Range", "bytes=60-65,66-70"}}};
    mask.prepare(request, true);
    EXPECT_EQ(request.fields, Fields{});
    Head reply{.status = 206, .fields = {answer}, .has_body = true};
    EXPECT_TRUE(mask.on_head(reply));
  }
}

}  // namespace
}  // namespace postern::proxy
