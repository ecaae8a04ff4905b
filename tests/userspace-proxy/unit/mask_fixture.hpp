// A known secret, and ways to feed a filter and to compress its input.
#pragma once

#include <brotli/encode.h>
#include <gmock/gmock.h>
#include <zlib.h>
#include <zstd.h>

#include <random>

#include "userspace-proxy/http/fields.hpp"
#include "userspace-proxy/mask/compressed_filter.hpp"
#include "userspace-proxy/mask/reply_mask.hpp"

namespace postern::proxy {

using testing::HasSubstr;
using testing::Not;

inline const std::string kKey = "sk-live/0123+4567 89abcdef";
inline const std::string kStars(kKey.size(), '*');

inline std::string noise(std::size_t size) {
  std::minstd_rand random(size);
  std::string text(size, '\0');
  for (char& c : text) c = static_cast<char>('A' + random() % 26);
  return text;
}

inline std::string deflated(std::string text, int window_bits) {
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
inline std::string compressed(std::string_view coding, const std::string& text) {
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

}  // namespace postern::proxy
