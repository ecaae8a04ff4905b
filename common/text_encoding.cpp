#include "common/text_encoding.hpp"

#include <cstdint>

#include "common/error.hpp"

namespace postern {
namespace {

struct WideText {
  std::string_view bytes;
  std::size_t width;
  bool big_endian;

  [[noreturn]] void fail() const {
    throw Error("the text is marked as UTF-{} but is cut short or broken: save it as UTF-8", width * 8);
  }

  std::uint32_t take_unit() {
    if (bytes.size() < width) fail();
    std::uint32_t unit = 0;
    for (std::size_t i = 0; i < width; ++i) {
      unit = unit << 8U | static_cast<unsigned char>(bytes[big_endian ? i : width - 1 - i]);
    }
    bytes.remove_prefix(width);
    return unit;
  }

  std::uint32_t take_code_point() {
    const std::uint32_t first = take_unit();
    if (first < 0xd800 || (first > 0xdfff && first <= 0x10ffff)) return first;
    if (width != 2 || first > 0xdbff) fail();
    const std::uint32_t second = take_unit();
    if (second < 0xdc00 || second > 0xdfff) fail();
    return 0x10000 + ((first - 0xd800) << 10U) + (second - 0xdc00);
  }
};

void append_utf8(std::string& text, std::uint32_t code_point) {
  if (code_point < 0x80) {
    text += static_cast<char>(code_point);
    return;
  }
  unsigned following = code_point < 0x800 ? 1 : code_point < 0x10000 ? 2 : 3;
  text += static_cast<char>(0xff80U >> following | code_point >> (6 * following));
  while (following-- > 0) text += static_cast<char>(0x80U | (code_point >> (6 * following) & 0x3fU));
}

std::string to_utf8(WideText wide) {
  std::string text;
  text.reserve(wide.bytes.size() * 2);
  wide.take_unit();
  while (!wide.bytes.empty()) append_utf8(text, wide.take_code_point());
  return text;
}

}  // namespace

std::string decode_text(std::string_view bytes) {
  if (bytes.starts_with(std::string_view("\xff\xfe\0\0", 4))) return to_utf8({bytes, 4, false});
  if (bytes.starts_with(std::string_view("\0\0\xfe\xff", 4))) return to_utf8({bytes, 4, true});
  if (bytes.starts_with("\xff\xfe")) return to_utf8({bytes, 2, false});
  if (bytes.starts_with("\xfe\xff")) return to_utf8({bytes, 2, true});
  while (bytes.starts_with("\xef\xbb\xbf")) bytes.remove_prefix(3);
  return std::string(bytes);
}

}  // namespace postern
