// The filters that keep secrets out of replies, at every split of their input.
#include <brotli/encode.h>
#include <gmock/gmock.h>
#include <openssl/evp.h>
#include <zlib.h>
#include <zstd.h>

#include <random>

#include "userspace-proxy/http/fields.hpp"
#include "userspace-proxy/mask/grpc_filter.hpp"
#include "userspace-proxy/mask/reply_mask.hpp"
#include "userspace-proxy/mask/websocket_filter.hpp"

namespace postern::proxy {
namespace {

using testing::HasSubstr;
using testing::Not;

const std::string kKey = "sk-live/0123+4567 89abcdef";
const std::string kStars(kKey.size(), '*');

std::string noise(std::size_t size) {
  std::minstd_rand random(size);
  std::string text(size, '\0');
  for (char& c : text) c = static_cast<char>('A' + random() % 26);
  return text;
}

std::string deflated(std::string text, int window_bits) {
  z_stream stream{};
  deflateInit2(&stream, 6, Z_DEFLATED, window_bits, 8, Z_DEFAULT_STRATEGY);
  std::string out(deflateBound(&stream, text.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(text.data());
  stream.avail_in = text.size();
  stream.next_out = reinterpret_cast<Bytef*>(out.data());
  stream.avail_out = out.size();
  deflate(&stream, Z_FINISH);
  out.resize(stream.total_out);
  deflateEnd(&stream);
  return out;
}

// "raw" is deflate without zlib's header.
std::string compressed(std::string_view coding, const std::string& text) {
  if (coding != "br" && coding != "zstd")
    return deflated(text, coding == "gzip" ? 31 : coding == "raw" ? -15 : 15);
  std::string out(text.size() + 1024, '\0');
  std::size_t size = out.size();
  if (coding == "zstd") {
    size = ZSTD_compress(out.data(), size, text.data(), text.size(), 3);
  } else {
    BrotliEncoderCompress(4, 22, BROTLI_MODE_GENERIC, text.size(),
                          reinterpret_cast<const std::uint8_t*>(text.data()), &size,
                          reinterpret_cast<std::uint8_t*>(out.data()));
  }
  return out.substr(0, size);
}

std::unique_ptr<Decoder> decoder_for(std::string_view coding) {
  return make_decoder(coding == "raw" ? "deflate" : coding);
}

std::string frame(unsigned first, const std::string& payload) {
  std::string bytes(1, static_cast<char>(first));
  const int extra = payload.size() < 126 ? 0 : payload.size() < 65536 ? 2 : 8;
  bytes += static_cast<char>(extra == 0 ? payload.size() : extra == 2 ? 126 : 127);
  for (int i = extra; i-- > 0;) bytes += static_cast<char>(payload.size() >> (8 * i));
  return bytes + payload;
}

std::string message(bool is_compressed, const std::string& payload) {
  return std::string{static_cast<char>(is_compressed), 0, 0, static_cast<char>(payload.size() >> 8U),
                     static_cast<char>(payload.size())} +
         payload;
}

struct MaskTest : testing::Test {
  MaskTest() { secrets.learn("key", Secret(kKey), {"user"}); }

  // Feeds `input` in a first piece and then in steps. Returns the reason of a fault, or none.
  Reason feed(BodyFilter& filter, std::string_view input, std::size_t first = SIZE_MAX,
              std::size_t step = SIZE_MAX) {
    for (std::size_t size = first; !input.empty(); size = step) {
      const std::string_view piece = input.substr(0, size);
      input.remove_prefix(piece.size());
      if (const auto fault = filter.feed(piece, sink)) return fault->reason;
    }
    return Reason::none;
  }

  // All of `wanted` must be out before the end. Only part of an anchor may show in place of stars.
  template <typename Make>
  void expect_at_every_split(const Make& make, const std::string& input, const std::string& wanted) {
    for (const std::size_t step : {SIZE_MAX, std::size_t{1}, std::size_t{7}}) {
      for (std::size_t first = 0; first <= input.size(); ++first) {
        out.clear();
        auto filter = make();
        ASSERT_EQ(feed(filter, input, first, step), Reason::none);
        ASSERT_EQ(out.size(), wanted.size()) << first << ' ' << step;
        for (std::size_t i = 0, into_secret = 0; i < out.size(); ++i) {
          into_secret = wanted[i] == '*' ? into_secret + 1 : 0;
          const bool excused = into_secret > 0 && into_secret < kMaxAnchorLength && out[i] == input[i];
          ASSERT_TRUE(out[i] == wanted[i] || excused) << first << ' ' << step << ' ' << out;
        }
      }
    }
  }

  KnownSecrets secrets;
  std::string out;
  const ByteSink sink = [this](std::string_view bytes) { out += bytes; };
};

TEST_F(MaskTest, MasksEachSpellingAtEverySplit) {
  for (const std::string& form : std::vector<std::string>{
           kKey, "sk-live%2F0123%2B4567%2089abcdef", "sk-live%2f0123%2b4567%2089abcdef",
           "sk-live/0123%2B4567%2089abcdef", "sk-live%2F0123%2B4567+89abcdef",
           R"(sk-live\/0123+4567 89abcdef)", "dXNlcjpzay1saXZlLzAxMjMrNDU2NyA4OWFiY2RlZg"}) {
    const std::string stars(form.size(), '*');
    expect_at_every_split([&] { return Masker(secrets); }, "sk-sk-l" + form + "=" + form + "\n",
                          "sk-sk-l" + stars + "=" + stars + "\n");
  }
}

TEST_F(MaskTest, MasksASecretInsideBase64AtEachAlignment) {
  for (const std::string before : {"key", "key ", "key: "}) {
    const std::string plain = before + kKey + " is not valid";
    std::string text(plain.size() * 2, '\0');
    text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                                reinterpret_cast<const unsigned char*>(plain.data()),
                                static_cast<int>(plain.size())));
    text += '\n';
    std::string wanted = text;
    for (std::size_t i = 0; i < text.size(); ++i) {
      if (6 * i >= 8 * before.size() && 6 * (i + 1) <= 8 * (before.size() + kKey.size())) wanted[i] = '*';
    }
    expect_at_every_split([&] { return Masker(secrets); }, text, wanted);
  }
}

TEST_F(MaskTest, MasksASecretThatIsEncodedTwiceOrHasLostItsPadding) {
  secrets.learn("padded", Secret("q83v/EjRW+eJA=="));
  for (const std::string form :
       {"q83v%252FEjRW%252BeJA%253D%253D", "q83v%2FEjRW%2BeJA", "q83v/EjRW+eJA", "q83v/EjRW+eJA=="}) {
    EXPECT_EQ(masked_copy(secrets, "key%3D" + form + "&"), "key%3D" + std::string(form.size(), '*') + "&");
  }
}

TEST_F(MaskTest, LooksForNoPartOfAShortSecret) {
  secrets.learn("short", Secret("abc="));
  EXPECT_EQ(masked_copy(secrets, "abc YWJjPQ== abc="), "abc YWJjPQ== ****");
}

TEST_F(MaskTest, FindsASecretAtEveryOffsetOfALongText) {
  for (std::size_t offset = 0; offset <= 300; ++offset) {
    const std::string before = noise(offset);
    const std::string after = noise(300 - offset);
    EXPECT_EQ(masked_copy(secrets, before + kKey + after), before + kStars + after);
  }
}

TEST_F(MaskTest, MasksSecretsThatOverlapAndShortOnes) {
  secrets.learn("other", Secret("89abcdef-and-more"));
  expect_at_every_split([&] { return Masker(secrets); }, kKey + "-and-more\n", kStars + "*********\n");
  secrets.learn("pin", Secret("4711"));
  expect_at_every_split([&] { return Masker(secrets); }, "447114711\n", "4********\n");
}

TEST_F(MaskTest, CopiesAndDelaysNothingWithoutAnAnchor) {
  Masker masker(secrets);
  const std::string text = noise(1000) + "sk-";
  std::vector<std::string_view> pieces;
  masker.feed(text, [&](std::string_view piece) { pieces.push_back(piece); });
  ASSERT_EQ(pieces.size(), 1);
  EXPECT_EQ(pieces[0].data(), text.data());
  EXPECT_EQ(pieces[0].size(), text.size());
  EXPECT_FALSE(masker.found());
}

TEST_F(MaskTest, WhatWaitsDoesNotTellARightGuessFromAWrongOne) {
  for (std::size_t known = kMaxAnchorLength; known + 1 < kKey.size(); ++known) {
    for (const char guess : {kKey[known], 'x', '7'}) {
      out.clear();
      Masker masker(secrets);
      const std::string text = "> " + kKey.substr(0, known) + guess;
      feed(masker, text);
      EXPECT_EQ(out, "> ");
      feed(masker, "\n");
      EXPECT_EQ(out, text + "\n");
    }
  }
}

TEST_F(MaskTest, RemembersTheValuesThatACredentialHad) {
  const auto value = [](std::size_t n) { return "rotated-value-number-" + std::to_string(n); };
  for (std::size_t n = 1; n < kRememberedValues; ++n) secrets.learn("key", Secret(value(n)));
  secrets.learn("key", Secret(value(1)));
  EXPECT_EQ(masked_copy(secrets, kKey), kStars);
  secrets.learn("key", Secret(value(9)));
  EXPECT_EQ(masked_copy(secrets, kKey), std::nullopt);
  for (const std::size_t n : {1, 2, 9}) EXPECT_TRUE(masked_copy(secrets, value(n)));
}

TEST_F(MaskTest, WebSocketFramesKeepTheirShapeAndLoseTheSecret) {
  const auto stream = [](const std::string& key) {
    return frame(0x81, "ends in sk-live") + frame(0x01, "a " + key.substr(0, 9)) +
           frame(0x89, "ping " + key) + frame(0x00, "") + frame(0x00, key.substr(9, 4)) +
           frame(0x80, key.substr(13)) + frame(0x82, noise(130) + key) + frame(0x81, "") +
           frame(0x88, "\x03\xe8" + key);
  };
  expect_at_every_split([&] { return WebSocketFilter(secrets); }, stream(kKey), stream(kStars));
  out.clear();
  WebSocketFilter filter(secrets);
  feed(filter, frame(0x82, noise(1 << 20) + kKey), 3, 16384);
  EXPECT_TRUE(out == frame(0x82, noise(1 << 20) + kStars));
}

TEST_F(MaskTest, AWebSocketFrameThatCannotBeReadIsCut) {
  for (const std::string& bytes :
       {frame(0xc1, "deflated"), std::string("\x81\x81mask."), frame(0x89, noise(200))}) {
    WebSocketFilter filter(secrets);
    EXPECT_EQ(feed(filter, bytes), Reason::unscannable_reply);
    EXPECT_EQ(out, "");
  }
}

TEST_F(MaskTest, AGrpcMessageNeverWaitsForTheNext) {
  const auto stream = [](const std::string& key) {
    return message(false, "a" + key) + message(false, "") + message(true, compressed("gzip", "sk-live")) +
           message(false, "sk-live");
  };
  expect_at_every_split([&] { return GrpcFilter(secrets, "gzip"); }, stream(kKey), stream(kStars));
  GrpcFilter gzip(secrets, "gzip");
  EXPECT_EQ(feed(gzip, message(true, compressed("gzip", kKey))), Reason::secret_in_reply);
  GrpcFilter snappy(secrets, "snappy");
  EXPECT_EQ(feed(snappy, message(true, "bytes")), Reason::unscannable_reply);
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

TEST_F(MaskTest, AReplyLosesSecretsInItsHeadAndTrailers) {
  ReplyMask mask(secrets, sink);
  Head request{.method = "GET",
               .fields = {{"Accept-Encoding", "gzip"}, {"Sec-WebSocket-Extensions", "permessage-deflate"}}};
  mask.prepare(request, true);
  EXPECT_EQ(request.fields, (Fields{{"Accept-Encoding", "identity"}}));
  Head reply{
      .status = 200, .phrase = kKey, .fields = {{"X-Echo", kKey}, {"X-Other", "kept"}}, .has_body = true};
  EXPECT_FALSE(mask.on_head(reply));
  EXPECT_EQ(reply.phrase, kStars);
  EXPECT_EQ(reply.fields, (Fields{{"X-Echo", kStars}, {"X-Other", "kept"}}));
  mask.on_body("ends in sk-live");
  Fields trailers{{"X-Late", kKey}};
  EXPECT_FALSE(mask.on_end(trailers));
  EXPECT_EQ(out, "ends in sk-live");
  EXPECT_EQ(trailers[0].value, kStars);
}

TEST_F(MaskTest, ACodingThatCannotBeSearchedIsRefusedOnlyWhereThereIsASecret) {
  const KnownSecrets none;
  for (const Fields& fields : {Fields{{"Content-Encoding", "compress"}},
                               {{"Content-Encoding", "gzip, br"}},
                               {{"Content-Encoding", "gzip"}, {"content-encoding", "gzip"}},
                               {{"Content-Encoding", "gzip"}, {"Content-Range", "bytes 5-9/10"}}}) {
    for (const KnownSecrets* known : {&none, &std::as_const(secrets)}) {
      ReplyMask mask(*known, sink);
      Head request{.method = "GET"};
      mask.prepare(request, true);
      Head reply{.status = 200, .fields = fields, .has_body = true};
      EXPECT_EQ(mask.on_head(reply).has_value(), known != &none);
    }
  }
}

TEST_F(MaskTest, AHostThatGetsNoCredentialKeepsItsCompressionAndItsRanges) {
  const Fields fields{{"Accept-Encoding", "gzip, br"},
                      {"grpc-accept-encoding", "snappy"},
                      {"Sec-WebSocket-Extensions", "permessage-deflate"},
                      {"Range", "bytes=5-9"}};
  Head request{.method = "GET", .fields = fields};
  ReplyMask(secrets, sink).prepare(request, false);
  EXPECT_EQ(request.fields, fields);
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

TEST_F(MaskTest, WhatCannotBeDecodedIsStillSearchedAsPlainBytes) {
  constexpr Undecodable kPlain = Undecodable::search_as_plain;
  const std::string body = "BZh9" + noise(20) + kKey;
  for (std::size_t first = 0; first <= body.size(); ++first) {
    out.clear();
    CompressedFilter unknown(secrets, nullptr, kPlain);
    EXPECT_EQ(feed(unknown, body, first, 1), Reason::secret_in_reply);
    EXPECT_THAT(out, Not(HasSubstr("sk-l")));
  }
  expect_at_every_split([&] { return GrpcFilter(secrets, "snappy", kPlain); }, message(true, "sk-live"),
                        message(true, "sk-live"));
  expect_at_every_split([&] { return WebSocketFilter(secrets, kPlain); }, frame(0xc1, "x" + kKey),
                        frame(0xc1, "x" + kStars));
}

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
