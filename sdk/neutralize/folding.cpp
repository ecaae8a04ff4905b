#include "sdk/neutralize/folding.hpp"

#include <clocale>
#include <cwctype>
#include <utility>

#include "common/utf8.hpp"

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
  // A broken byte becomes a surrogate, which equals no real character.
  while (!name.empty()) append_folded(folded, take_character(name, 0xdc00));
  folded.erase(folded.find_last_not_of(U". ") + 1);
  return folded;
}

}  // namespace postern::neutral
