#include "common/policy/requests/path.hpp"

#include <algorithm>
#include <bitset>

#include "common/error.hpp"

namespace postern {
namespace {

// A decoded byte, or one of the values below.
using Symbol = std::uint16_t;
constexpr Symbol kEncodedSlash = 256;
constexpr Symbol kBrokenEscape = 257;
constexpr Symbol kStar = 258;
constexpr Symbol kDoubleStar = 259;
constexpr Symbol kEnd = 260;

// What some origins do and others do not. Each subset is one reading of a path.
constexpr unsigned kDecodesSlash = 1;     // %2F separates segments
constexpr unsigned kDropsParameters = 2;  // ";x" is no part of a segment's name
constexpr unsigned kParsesTwice = 4;      // %3F and %23 end the path

int hex_value(unsigned c) {
  if (c >= '0' && c <= '9') return static_cast<int>(c - '0');
  if ((c | 0x20U) >= 'a' && (c | 0x20U) <= 'f') return static_cast<int>((c | 0x20U) - 'a' + 10);
  return -1;
}

// Removes the first symbol from `text`.
Symbol take(std::string_view& text) {
  if (text.empty()) return kEnd;
  const auto first = static_cast<unsigned char>(text.front());
  text.remove_prefix(1);
  if (first != '%') return first;
  if (text.size() < 2) return kBrokenEscape;
  const int high = hex_value(static_cast<unsigned char>(text[0]));
  const int low = hex_value(static_cast<unsigned char>(text[1]));
  if (high < 0 || low < 0) return kBrokenEscape;
  text.remove_prefix(2);
  const auto byte = static_cast<Symbol>(high * 16 + low);
  return byte == '/' ? kEncodedSlash : byte;
}

Symbol lower(Symbol symbol) {
  return symbol >= 'A' && symbol <= 'Z' ? static_cast<Symbol>(symbol | 0x20U) : symbol;
}

// Could `symbol`, with the text after it, stand for some other character?
bool is_disguise(Symbol symbol, std::string_view rest) {
  if (symbol < ' ' || symbol == 0x7f || symbol == '\\' || symbol == kBrokenEscape) return true;
  if (symbol != '%' && symbol < 0xc0) return false;
  const Symbol second = take(rest);
  const Symbol third = take(rest);
  switch (symbol) {
    case '%':
      return hex_value(second) >= 0 && hex_value(third) >= 0;
    case 0xc0:  // overlong UTF-8
    case 0xc1:
      return true;
    case 0xe0:
      return second < 0xa0;
    case 0xf0:
      return second < 0x90;
    case 0xef:  // the full-width dot, slash and backslash, which Unicode normalisation makes ASCII
      return second == 0xbc && (third == 0x8e || third == 0x8f || third == 0xbc);
    default:
      return false;
  }
}

// The part of a segment before any parameters.
struct SegmentName {
  bool ended = false;
  bool has_dot = false;
  bool has_other = false;  // Windows trims spaces, so they count for nothing

  void add(Symbol symbol) {
    ended = ended || symbol == ';' || symbol == '?' || symbol == '#';
    if (ended || symbol == ' ') return;
    (symbol == '.' ? has_dot : has_other) = true;
  }
};

// The positions in a pattern that the symbols so far can have led to.
class Positions {
 public:
  explicit Positions(const std::vector<Symbol>& pattern) : pattern_(pattern) { enter(0); }

  bool none() const { return low_ > high_; }
  bool complete() const { return live_[pattern_.size()]; }

  void advance(Symbol symbol, bool decodes_slash) {
    const std::size_t low = low_;
    const std::size_t high = high_;
    low_ = live_.size();
    high_ = 0;
    // Positions only move forward, so going backward needs no second set.
    for (std::size_t i = high + 1; i-- > low;) {
      if (!live_[i]) continue;
      live_[i] = false;
      if (i == pattern_.size()) continue;
      const Symbol wanted = decodes_slash && pattern_[i] == kEncodedSlash ? '/' : pattern_[i];
      if (wanted == kDoubleStar || (wanted == kStar && symbol != '/')) {
        enter(i);
      } else if (wanted == symbol) {
        enter(i + 1);
      }
    }
  }

 private:
  void enter(std::size_t position) {
    low_ = std::min(low_, position);
    live_[position] = true;
    // A wildcard may match nothing. Two never stand together.
    if (position < pattern_.size() && pattern_[position] >= kStar) live_[++position] = true;
    high_ = std::max(high_, position);
  }

  const std::vector<Symbol>& pattern_;
  std::bitset<kMaxPathPattern + 1> live_;
  std::size_t low_ = 0;
  std::size_t high_ = 0;
};

}  // namespace

RequestPath::RequestPath(std::string_view text) : text_(text) {
  if (!text.starts_with('/') || text.find_first_of("?#") != std::string_view::npos) return;
  text.remove_prefix(1);
  SegmentName name;
  for (Symbol symbol = take(text); symbol != kEnd; symbol = take(text)) {
    if (is_disguise(symbol, text)) return;
    if (symbol == kEncodedSlash) quirks_ |= kDecodesSlash;
    if (symbol == ';') quirks_ |= kDropsParameters;
    if (symbol == '?' || symbol == '#') quirks_ |= kParsesTwice;
    if (symbol != '/' && symbol != kEncodedSlash) {
      name.add(symbol);
    } else if (name.has_other) {
      name = {};
    } else {
      return;
    }
  }
  plain_ = name.has_other || !name.has_dot;
}

PathPattern::PathPattern(std::string_view pattern, Purpose purpose) : purpose_(purpose) {
  if (pattern.size() > kMaxPathPattern) throw Error("a path pattern is over {} bytes long", kMaxPathPattern);
  if (purpose == Purpose::deny && pattern.size() > 1 && pattern.ends_with('/')) pattern.remove_suffix(1);
  while (!pattern.empty()) {
    if (pattern.front() == '*') {
      const std::size_t stars = std::min(pattern.find_first_not_of('*'), pattern.size());
      symbols_.push_back(stars == 1 ? kStar : kDoubleStar);
      pattern.remove_prefix(stars);
      continue;
    }
    const Symbol symbol = take(pattern);
    if (symbol == kEncodedSlash) quirks_ = kDecodesSlash;
    symbols_.push_back(purpose == Purpose::deny ? lower(symbol) : symbol);
  }
}

Match PathPattern::match(const RequestPath& path) const {
  if (!path.plain_) return Match::ambiguous;
  const bool as_sent = matches_reading(path.text_, 0);
  const unsigned quirks = path.quirks_ | quirks_;
  for (unsigned subset = quirks; subset != 0; subset = (subset - 1) & quirks) {
    if (matches_reading(path.text_, subset) != as_sent) return Match::ambiguous;
  }
  return as_sent ? Match::yes : Match::no;
}

bool PathPattern::matches_reading(std::string_view path, unsigned quirks) const {
  const bool denies = purpose_ == Purpose::deny;
  const bool decodes_slash = (quirks & kDecodesSlash) != 0;
  Positions positions(symbols_);
  bool in_parameters = false;
  bool complete_but_for_slash = false;
  for (Symbol symbol = take(path); symbol != kEnd; symbol = take(path)) {
    if ((quirks & kParsesTwice) != 0 && (symbol == '?' || symbol == '#')) break;
    if (decodes_slash && symbol == kEncodedSlash) symbol = '/';
    if ((quirks & kDropsParameters) != 0 && (symbol == ';' || symbol == '/')) in_parameters = symbol == ';';
    if (in_parameters) continue;
    if (positions.none()) return false;
    complete_but_for_slash = symbol == '/' && positions.complete();
    positions.advance(denies ? lower(symbol) : symbol, decodes_slash);
  }
  return positions.complete() || (denies && complete_but_for_slash);
}

}  // namespace postern
