#include "sdk/neutralize/folding.hpp"

#include <algorithm>
#include <bit>
#include <clocale>
#include <cwctype>
#include <utility>

namespace postern::neutral {
namespace {

// Unicode's Default_Ignorable_Code_Point.
constexpr std::pair<char32_t, char32_t> kIgnorable[] = {
    {0xad, 0xad},       {0x34f, 0x34f},    {0x61c, 0x61c},   {0x115f, 0x1160}, {0x17b4, 0x17b5},
    {0x180b, 0x180f},   {0x200b, 0x200f},  {0x202a, 0x202e}, {0x2060, 0x206f}, {0x3164, 0x3164},
    {0xfe00, 0xfe0f},   {0xfeff, 0xfeff},  {0xffa0, 0xffa0}, {0xfff0, 0xfff8}, {0x1bca0, 0x1bca3},
    {0x1d173, 0x1d17a}, {0xe0000, 0xe0fff}};

// All that a change of case turns into ASCII. The built-in patterns thus depend on no locale.
constexpr std::pair<char32_t, std::u32string_view> kToAscii[] = {
    {0xdf, U"ss"},    {0x130, U"i"},   {0x131, U"i"},   {0x17f, U"s"},   {0x1e9e, U"ss"},
    {0x212a, U"k"},   {0xfb00, U"ff"}, {0xfb01, U"fi"}, {0xfb02, U"fl"}, {0xfb03, U"ffi"},
    {0xfb04, U"ffl"}, {0xfb05, U"st"}, {0xfb06, U"st"}};

char32_t take_character(std::string_view& text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const auto size = static_cast<std::size_t>(std::countl_one(lead));
  const auto continues = [](char byte) { return (byte & 0xc0) == 0x80; };
  if (size < 2 || size > 4 || size > text.size() ||
      !std::ranges::all_of(text.substr(1, size - 1), continues)) {
    text.remove_prefix(1);
    return size == 0 ? lead : 0xdc00U + lead;
  }
  char32_t character = lead & (0x7fU >> size);
  for (const char byte : text.substr(1, size - 1))
    character = character << 6U | static_cast<char32_t>(byte & 0x3f);
  text.remove_prefix(size);
  return character;
}

void append_folded(std::u32string& folded, char32_t character) {
  if (character < 0x80) {
    folded += character >= 'A' && character <= 'Z' ? character + ('a' - 'A') : character;
    return;
  }
  for (const auto& [first, last] : kIgnorable) {
    if (character >= first && character <= last) return;
  }
  for (const auto& [letter, ascii] : kToAscii) {
    if (character != letter) continue;
    folded += ascii;
    return;
  }
  static const locale_t kUnicode = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  folded += kUnicode == nullptr ? character : ::towlower_l(::towupper_l(character, kUnicode), kUnicode);
}

}  // namespace

std::u32string fold(std::string_view name) {
  std::u32string folded;
  while (!name.empty()) append_folded(folded, take_character(name));
  folded.erase(folded.find_last_not_of(U". ") + 1);
  return folded;
}

}  // namespace postern::neutral
