#include "userspace-proxy/graphql/lexer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "common/utf8.hpp"

namespace postern::proxy::graphql {
namespace {

constexpr std::string_view kTripleQuote = R"(""")";
constexpr std::uint32_t kNoCharacter = 0x110000;

enum class ByteClass : std::uint8_t { other, blank, punctuator, digit, letter };

constexpr auto kByteClasses = [] {
  std::array<ByteClass, 256> classes{};
  const auto mark = [&](std::string_view bytes, ByteClass kind) {
    for (const char c : bytes) classes[static_cast<unsigned char>(c)] = kind;
  };
  mark(" \t\r\n,", ByteClass::blank);
  mark("!$():=@[]{}", ByteClass::punctuator);
  mark("0123456789", ByteClass::digit);
  mark("_ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz", ByteClass::letter);
  return classes;
}();

ByteClass class_of(char c) {
  return kByteClasses[static_cast<unsigned char>(c)];
}

bool is_in_name(char c) {
  return class_of(c) >= ByteClass::digit;
}

}  // namespace

Lexer::Lexer(std::string_view document) : document_(document) {
  take("\xef\xbb\xbf");
  advance();
}

bool Lexer::refuse(std::string_view flaw) {
  if (token_ != kFlaw) flaw_ = flaw;
  token_ = kFlaw;
  return false;
}

std::string Lexer::flaw() const {
  return fmt::format("{}, at byte {} of the document", flaw_, start_);
}

void Lexer::advance() {
  if (token_ == kFlaw) return;
  wide_comment_ = bracket_in_comment_ = false;
  for (;;) {
    while (class_of(peek()) == ByteClass::blank) ++at_;
    start_ = at_;
    if (peek() != '#') break;
    if (!take_comment()) return;
  }
  const char first = peek();
  if (class_of(first) == ByteClass::letter) {
    const std::string_view rest = document_.substr(at_);
    at_ += static_cast<std::size_t>(std::ranges::find_if_not(rest, is_in_name) - rest.begin());
    token_ = kName;
    if (wide_comment_ && bracket_in_comment_)
      refuse("comments that are not ASCII have a bracket or a quote, which some servers would act on");
  } else if (class_of(first) == ByteClass::punctuator) {
    ++at_;
    token_ = first;
  } else if (at_ == document_.size()) {
    token_ = kEnd;
  } else if (first == '"') {
    token_ = kString;
    // graph-gophers/graphql-go takes `"a""` for the start of a block string.
    if ((take(kTripleQuote) ? take_block_string() : take_string()) && peek() == '"')
      refuse("a quote follows a string directly, which servers read in different ways");
  } else if (take("...")) {
    token_ = kSpread;
  } else {
    token_ = kNumber;
    if (!take_number()) refuse("the text is not GraphQL");
  }
}

bool Lexer::take(std::string_view word) {
  if (!document_.substr(at_).starts_with(word)) return false;
  at_ += word.size();
  return true;
}

bool Lexer::take_digits() {
  const std::size_t start = at_;
  while (class_of(peek()) == ByteClass::digit) ++at_;
  return at_ > start;
}

bool Lexer::take_number() {
  take("-");
  if (!take("0") && !take_digits()) return false;
  if (take(".") && !take_digits()) return false;
  if (take("e") || take("E")) {
    if (!take("+")) take("-");
    if (!take_digits()) return false;
  }
  return !is_in_name(peek()) && peek() != '.';
}

// In a string or a comment. Parsers end those, or the document, at a control character. U+FFFD stands for
// half a surrogate pair in JSON, with which some decoders drop the next character.
bool Lexer::take_text_character() {
  const auto byte = static_cast<unsigned char>(peek());
  if (byte < 0x80) {
    if (at_ == document_.size() || byte == '\n') return refuse("a string is not closed");
    ++at_;
    return byte >= ' ' || byte == '\t' || refuse("a string or a comment has a control character");
  }
  std::string_view rest = document_.substr(at_);
  const std::uint32_t point = take_character(rest, kNoCharacter);
  at_ = document_.size() - rest.size();
  return (point < kNoCharacter && point != 0xfffd) || refuse("a string or a comment has a broken character");
}

// graphql-ruby ends a comment only at LF, most parsers at CR too, and older graphql-java also at U+2028 and
// U+2029.
bool Lexer::take_comment() {
  while (at_ < document_.size() && peek() != '\n' && (peek() != '\r' || peek(1) != '\n')) {
    if (static_cast<unsigned char>(peek()) >= 0x80) wide_comment_ = true;
    if (peek() == '\r' || (wide_comment_ && (take("\u0085") || take("\u2028") || take("\u2029"))))
      return refuse("a comment has a line end other than LF or CRLF, which only some servers end it at");
    if (!take_text_character()) return false;
  }
  if (text().find_first_of("{}()\"") != std::string_view::npos) bracket_in_comment_ = true;
  return !line_end_is_quoted() ||
         refuse("a comment follows or has an unpaired quote, so some servers would not end it with its line");
}

// graphql-ruby's escape_single_quoted_newlines() counts quotes with no regard for comments or `\\`, and
// escapes each line end that it takes to be in a string.
bool Lexer::line_end_is_quoted() {
  for (std::string_view rest = document_.substr(counted_, at_ - counted_); !rest.empty();) {
    std::size_t size = 1;
    if (rest.starts_with(kTripleQuote)) {
      odd_triple_quotes_ = !odd_triple_quotes_;
      size = kTripleQuote.size();
    } else if (rest.front() == '"' && !odd_triple_quotes_) {
      odd_quotes_ = !odd_quotes_;
    } else if (rest.starts_with("\\\"")) {
      size = 2;
    }
    rest.remove_prefix(size);
  }
  counted_ = at_;
  return odd_quotes_;
}

// Returns kNoCharacter unless there are at least `least` digits.
std::uint32_t Lexer::take_hex(std::size_t least, std::size_t most) {
  const std::string_view digits = document_.substr(at_, most);
  std::uint32_t point = 0;
  const auto size =
      static_cast<std::size_t>(std::from_chars(digits.begin(), digits.end(), point, 16).ptr - digits.begin());
  at_ += size;
  return size < least ? kNoCharacter : point;
}

bool Lexer::take_escape() {
  const auto is_character = [](std::uint32_t point) {
    return point < kNoCharacter && (point < 0xd800 || point > 0xdfff);
  };
  if (take("u{")) return is_character(take_hex(1, 8)) && take("}");
  if (take("u")) {
    const std::uint32_t first = take_hex(4, 4);
    if (first < 0xd800 || first >= 0xdc00) return is_character(first);
    const std::uint32_t second = take("\\u") ? take_hex(4, 4) : 0;
    return second >= 0xdc00 && second <= 0xdfff;
  }
  if (std::string_view(R"("\/bfnrt)").find(peek()) == std::string_view::npos) return false;
  ++at_;
  return true;
}

bool Lexer::take_string() {
  for (++at_; !take("\"");) {
    if (!take("\\")) {
      if (!take_text_character()) return false;
    } else if (!take_escape()) {
      return refuse("a string has an escape that is not valid");
    }
  }
  return true;
}

// Not every parser knows `\"""`, and some end the string at the last three of a longer run of quotes.
bool Lexer::take_block_string() {
  constexpr std::string_view kEndsDiffer =
      R"(a block string has \""" or more than three quotes in a row, so servers end it in different places)";
  if (peek() == '"') return refuse(kEndsDiffer);
  while (!take(kTripleQuote)) {
    if (take(R"(\""")")) return refuse(kEndsDiffer);
    if (!take("\n") && !take("\r") && !take_text_character()) return false;
  }
  return peek() != '"' || refuse(kEndsDiffer);
}

}  // namespace postern::proxy::graphql
