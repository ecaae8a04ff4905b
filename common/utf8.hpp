// Reads and writes single characters of UTF-8, in text that may be broken.
#pragma once

#include <boost/locale/utf.hpp>
#include <cstdint>
#include <iterator>
#include <string>
#include <string_view>

namespace postern {

// Removes one character from `text`, which must not be empty, and returns its code point. If the UTF-8 is
// broken there, removes one byte and returns `broken_base` plus that byte.
inline std::uint32_t take_character(std::string_view& text, std::uint32_t broken_base = 0) {
  const auto first = static_cast<unsigned char>(text.front());
  std::string_view::iterator next = text.begin();
  const std::uint32_t point = boost::locale::utf::utf_traits<char>::decode(next, text.end());
  const bool valid = boost::locale::utf::is_valid_codepoint(point);
  text = {valid ? next : text.begin() + 1, text.end()};
  return valid ? point : broken_base + first;
}

inline void append_utf8(std::string& text, std::uint32_t code_point) {
  boost::locale::utf::utf_traits<char>::encode(code_point, std::back_inserter(text));
}

}  // namespace postern
