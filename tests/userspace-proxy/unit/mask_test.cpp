// The filters that keep secrets out of replies, at every split of their input.
#include <openssl/evp.h>

#include "tests/userspace-proxy/unit/mask_fixture.hpp"
#include "userspace-proxy/mask/grpc_filter.hpp"
#include "userspace-proxy/mask/websocket_filter.hpp"

namespace postern::proxy {
namespace {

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

}  // namespace
}  // namespace postern::proxy
