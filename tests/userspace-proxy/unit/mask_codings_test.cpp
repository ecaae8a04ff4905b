// The search for secrets in compressed replies.
#include "tests/userspace-proxy/unit/mask_fixture.hpp"

namespace postern::proxy {
namespace {

std::unique_ptr<Decoder> decoder_for(std::string_view coding) {
  return make_decoder(coding == "raw" ? "deflate" : coding);
}

struct CodingTest : MaskTest, testing::WithParamInterface<const char*> {
  CompressedFilter filter() const { return {secrets, decoder_for(GetParam())}; }
};
INSTANTIATE_TEST_SUITE_P(Each, CodingTest, testing::Values("gzip", "deflate", "raw", "br", "zstd"));

TEST_P(CodingTest, ACleanBodyPassesUnchanged) {
  const std::string body = compressed(GetParam(), noise(100) + "sk-live but no secret\n");
  expect_at_every_split([&] { return filter(); }, body, body);
  // The sizes fill the decoder's output exactly, and do not.
  for (const std::size_t size : {32768, 1 << 20, 3000001}) {
    const std::string large = compressed(GetParam(), noise(size));
    for (const std::size_t step : {1000, 16384, 1 << 30}) {
      out.clear();
      auto scan = filter();
      EXPECT_EQ(feed(scan, large, step, step), Reason::none);
      EXPECT_TRUE(out == large) << size << ' ' << step;
      EXPECT_FALSE(scan.finish(sink));
    }
  }
}

TEST_P(CodingTest, ASecretIsCutBeforeAnyoneCouldDecodeIt) {
  const std::string body = compressed(GetParam(), noise(100) + kKey + noise(50));
  for (const std::size_t step : {SIZE_MAX, std::size_t{1}}) {
    for (std::size_t first = 0; first <= body.size(); ++first) {
      out.clear();
      auto scan = filter();
      ASSERT_EQ(feed(scan, body, first, step), Reason::secret_in_reply);
      std::string decoded(1000, '\0');
      const auto decoder = decoder_for(GetParam());
      std::size_t size = 0;
      for (std::string_view rest = out; !rest.empty();)
        size += decoder->step(rest, std::span(decoded).subspan(size)).produced;
      EXPECT_LT(size, 100 + kMaxAnchorLength);
      // Of zstd's one block, not even a part.
      if (GetParam() == std::string_view("zstd")) EXPECT_EQ(out, "");
    }
  }
  for (const std::size_t before : {32760, 131060, 500000}) {
    auto scan = filter();
    EXPECT_EQ(feed(scan, compressed(GetParam(), noise(before) + kKey + noise(200000)), 999, 999),
              Reason::secret_in_reply);
  }
}

TEST_P(CodingTest, ABodyCutShortInsideASecretGivesNoneOfIt) {
  const std::string body = compressed(GetParam(), noise(100) + kKey);
  std::size_t cut_short = 0;
  for (std::size_t size = 1; size < body.size(); ++size) {
    out.clear();
    auto scan = filter();
    if (feed(scan, body.substr(0, size)) != Reason::none) continue;
    const std::size_t before = out.size();
    cut_short += scan.finish(sink).has_value() ? 1 : 0;
    EXPECT_EQ(out.size(), before);
  }
  EXPECT_GT(cut_short, 5);
}

TEST_P(CodingTest, WhatDoesNotDecodeIsCut) {
  for (const std::string& body :
       {std::string(40, '\xff'), compressed(GetParam(), "fine") + "trailing bytes"}) {
    auto scan = filter();
    EXPECT_EQ(feed(scan, body), Reason::unscannable_reply);
  }
}

TEST_F(MaskTest, LooksIntoLaterMembersAndFileNames) {
  for (const char* coding : {"gzip", "zstd"}) {
    CompressedFilter filter(secrets, make_decoder(coding));
    EXPECT_EQ(feed(filter, compressed(coding, kKey.substr(0, 9)) + compressed(coding, kKey.substr(9)), 1, 1),
              Reason::secret_in_reply);
  }
  std::string named = compressed("gzip", "text");
  named[3] = 8;
  CompressedFilter filter(secrets, make_decoder("gzip"));
  EXPECT_EQ(feed(filter, named.insert(10, kKey + '\0'), 1, 1), Reason::secret_in_reply);
  EXPECT_THAT(out, Not(HasSubstr("sk-l")));
}

TEST_F(MaskTest, ABombAndAHugeWindowAreCut) {
  std::string bomb;
  const std::string part = compressed("zstd", std::string(8 << 20, '\0'));
  for (int i = 0; i < 1000; ++i) bomb += part;
  const std::string window_of_1gib("\x28\xb5\x2f\xfd\x00\xa0\x01\x00\x00", 9);
  for (const std::string& body : {bomb, window_of_1gib}) {
    CompressedFilter filter(secrets, make_decoder("zstd"));
    EXPECT_EQ(feed(filter, body, 100, 100), Reason::unscannable_reply);
  }
}

TEST_P(CodingTest, WhatDoesNotDecodeIsDeliveredFromAHostThatGetsNoCredential) {
  const std::string whole = compressed(GetParam(), noise(100) + "sk-live");
  for (const std::string& body : {std::string(40, '\xff') + "sk-live", whole + "trailing bytes",
                                  whole.substr(0, 50), whole.substr(10)}) {
    for (const std::size_t step : {SIZE_MAX, std::size_t{1}, std::size_t{7}}) {
      out.clear();
      CompressedFilter scan(secrets, decoder_for(GetParam()), Undecodable::search_as_plain);
      EXPECT_EQ(feed(scan, body, step, step), Reason::none);
      EXPECT_FALSE(scan.finish(sink));
      EXPECT_EQ(out, body);
    }
  }
}

}  // namespace
}  // namespace postern::proxy
