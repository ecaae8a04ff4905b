// URLs, Base64, digests and text encodings, against known values.
#include <gtest/gtest.h>

#include "common/base64.hpp"
#include "common/error.hpp"
#include "common/sha256.hpp"
#include "common/text_encoding.hpp"
#include "common/url/url.hpp"
#include "common/utf8.hpp"
#include "common/words.hpp"

namespace postern {
namespace {

std::string url_parts(std::string_view text, std::string_view default_scheme = {}) {
  const auto url = Url::parse(text, default_scheme);
  if (!url) return "refused";
  return fmt::format("{} {} {}|{}|{}", url->scheme, url->authority(), url->path, url->query, url->fragment);
}

TEST(Urls, AreSplitWithTheirPathAndQueryAsWritten) {
  EXPECT_EQ(url_parts("HTTPS://A.test"), "https A.test:443 ||");
  EXPECT_EQ(url_parts("http://a.test/%zz/../b|c?a[]=1&b=/?#x?y"),
            "http a.test:80 /%zz/../b|c|?a[]=1&b=/?|#x?y");
  EXPECT_EQ(url_parts("wss://[fd00::1]?a"), "wss [fd00::1]:443 |?a|");
  EXPECT_EQ(url_parts("tcp://[::ffff:10.0.0.1]:65535"), "tcp [::ffff:10.0.0.1]:65535 ||");
  EXPECT_EQ(url_parts("https://10.0.0.1:8443/a@b"), "https 10.0.0.1:8443 /a@b||");
  EXPECT_EQ(url_parts("https://10.0.0.1.nip.test/"), "https 10.0.0.1.nip.test:443 /||");
  EXPECT_EQ(url_parts("a.test:81/b?to=http://c.test", "http"), "http a.test:81 /b|?to=http://c.test|");
}

TEST(Urls, HavePortZeroUnlessItIsValid) {
  for (const char* text :
       {"tcp://a.test", "http://a.test:", "http://a.test:0", "http://a.test:080", "http://a.test:65536",
        "http://a.test:80000", "http://a.test:18446744073709551696"})
    EXPECT_EQ(Url::parse(text).value().port, 0) << text;
}

TEST(Urls, NeedASchemeAndAHostAndHaveNoLogin) {
  for (const char* text :
       {"", "a.test", "://a.test", "http://", "http://:80", "http:///a", "http://u:p@a.test",
        "http://@a.test", "http://a b", "http://a.test\\b", "http://a.test:x", "http://fd00::1",
        "http://[a.test]", "http://[v1.a]", "http://[::1"})
    EXPECT_EQ(url_parts(text), "refused") << text;
}

TEST(Urls, PercentEncodingCoversAllButLettersAndDigits) {
  EXPECT_EQ(percent_encode("a1./ \xff"), "a1%2E%2F%20%FF");
  EXPECT_EQ(percent_decode("a%2f%FF+%zz%2"), "a/\xff+%zz%2");
}

TEST(Base64, HasOneSpellingForEachValue) {
  for (const auto& [bytes, text] :
       {std::pair("", ""), {"f", "Zg=="}, {"fo", "Zm8="}, {"foo", "Zm9v"}, {"\xfb\xff", "+/8="}}) {
    EXPECT_EQ(to_base64(bytes), text);
    EXPECT_EQ(from_base64(text), bytes);
  }
  for (const char* text : {"Zg", "Zh==", "Zg==\n", " Zg==", "Zg==Zg==", "-_8=", "===="})
    EXPECT_EQ(from_base64(text), std::nullopt) << text;
}

TEST(Sha256, MatchesTheStandardsExample) {
  EXPECT_EQ(sha256_hex("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST(Utf8, ABrokenCharacterIsTakenByteByByte) {
  for (const std::uint32_t point : {0U, 0x7fU, 0x80U, 0x7ffU, 0x800U, 0xffffU, 0x10000U, 0x10ffffU}) {
    std::string text;
    append_utf8(text, point);
    std::string_view rest = text;
    EXPECT_EQ(take_character(rest, 0xdc00), point);
    EXPECT_EQ(rest, "");
  }
  for (const std::string_view text :
       {"\x80", "\xc0\xae", "\xe0\x80\xae", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe2\x82"}) {
    std::string_view rest = text;
    EXPECT_EQ(take_character(rest, 0xdc00), 0xdc00U + static_cast<unsigned char>(text[0]));
    EXPECT_EQ(rest, text.substr(1));
    EXPECT_FALSE(is_utf8(text));
  }
}

TEST(TextDecoder, GivesTheSameTextWhereverAStreamIsSplit) {
  // U+010A has a newline's low byte.
  const std::string_view bytes("\xff\xfe\x0a\x01\x3d\xd8\x11\xdd\n\0", 10);
  for (std::size_t split = 2; split <= bytes.size(); ++split) {
    TextDecoder decoder;
    std::string text;
    decoder.append(bytes.substr(0, split), text);
    for (const char& byte : bytes.substr(split)) decoder.append({&byte, 1}, text);
    EXPECT_EQ(text, "\u010a\U0001f511\n") << split;
    EXPECT_TRUE(decoder.intact());
  }
}

TEST(TextDecoder, KeepsTheCharacterAfterABrokenOne) {
  TextDecoder decoder;
  std::string text;
  decoder.append({"\xfe\xff\xd8\x3d\0\n", 6}, text);
  EXPECT_EQ(text, "\ufffd\n");
  EXPECT_FALSE(decoder.intact());
}

}  // namespace
}  // namespace postern
