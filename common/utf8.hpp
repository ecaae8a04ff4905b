// Walks text that should be UTF-8, and may not be.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string_view>

namespace postern {

// Takes one character off `text`, which is not empty; or, where its UTF-8 is broken, one byte.
inline std::uint32_t take_character(std::string_view& text) {
  constexpr std::array<std::uint32_t, 5> kMinOfLength{0, 0, 0x80, 0x800, 0x10000};
  const auto first = static_cast<unsigned char>(text[0]);
  const auto length = static_cast<std::size_t>(std::countl_one(first));
  bool whole = length >= 2 && length <= 4 && length <= text.size();
  std::uint32_t point = first & (0x7fU >> length);
  for (std::size_t at = 1; whole && at < length; ++at) {
    whole = (text[at] & 0xc0) == 0x80;
    point = point << 6U | (static_cast<unsigned char>(text[at]) & 0x3fU);
  }
  whole = whole && point >= kMinOfLength.at(length) && point <= 0x10ffff && (point & ~0x7ffU) != 0xd800;
  text.remove_prefix(whole ? length : 1);
  return whole ? point : first;
}

}  // namespace postern
