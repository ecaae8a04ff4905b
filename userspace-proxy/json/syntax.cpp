#include "userspace-proxy/json/syntax.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <utility>

#include "common/utf8.hpp"
#include "userspace-proxy/json/scan.hpp"

namespace postern::proxy {
namespace {

constexpr std::ptrdiff_t kMinSpanBytes = 32;
constexpr std::size_t kMaxSpans = 131072;

char in_lower_case(char c) {
  return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
}

// FNV-1a.
std::uint64_t hash_of_key(std::string_view key, bool folds_case) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char c : key)
    hash = (hash ^ static_cast<unsigned char>(folds_case ? in_lower_case(c) : c)) * 0x100000001b3;
  return hash;
}

bool has_duplicate(std::uint64_t* first, std::uint64_t* last) {
  constexpr std::ptrdiff_t kMaxUnsorted = 8;
  if (last - first > kMaxUnsorted) {
    std::sort(first, last);
    return std::adjacent_find(first, last) != last;
  }
  for (; first != last; ++first) {
    if (std::find(first + 1, last, *first) != last) return true;
  }
  return false;
}

// NOLINTBEGIN(misc-no-recursion): kMaxJsonDepth bounds it.
class SyntaxCheck {
 public:
  SyntaxCheck(std::string_view text, JsonOutline* outline)
      : start_(text.data()), at_(start_), end_(start_ + text.size()), outline_(outline) {}

  std::optional<std::string> run() {
    if (value(0, false) && (at_ == end_ || refuse("bytes follow the JSON"))) return std::nullopt;
    return fmt::format("{}, at byte {}", flaw_, at_ - start_);
  }

 private:
  bool refuse(std::string_view flaw) {
    flaw_ = flaw;
    return false;
  }
  bool take_if(const auto& fits) {
    if (at_ == end_ || !fits(*at_)) return false;
    ++at_;
    return true;
  }
  bool take(char wanted) {
    return take_if([wanted](char c) { return c == wanted; });
  }
  bool take_word(std::string_view word) {
    if (!std::string_view(at_, end_).starts_with(word)) return false;
    at_ += word.size();
    return true;
  }
  bool take_digits() {
    const char* const start = at_;
    while (at_ != end_ && *at_ >= '0' && *at_ <= '9') ++at_;
    return at_ != start;
  }
  void skip_blanks() {
    while (at_ != end_ && is_json_blank(*at_)) ++at_;
  }

  bool value(std::size_t depth, bool users_keys) {
    skip_blanks();
    const char* const start = at_;
    const std::size_t place = outline_ != nullptr ? outline_->size() : kMaxSpans;
    if (take('"')) {
      if (!rest_of_string()) return false;
      if (place < kMaxSpans && at_ - start >= kMinSpanBytes) {
        outline_->emplace_back().start = start;
        end_span(place);
      }
    } else {
      if (place < kMaxSpans) outline_->emplace_back().start = start;
      if (!other_value(depth, users_keys)) return false;
      if (place < kMaxSpans) end_span(place);
    }
    skip_blanks();
    return true;
  }

  void end_span(std::size_t place) {
    JsonSpan& span = (*outline_)[place];
    if (at_ - span.start < kMinSpanBytes) return outline_->pop_back();
    span.size = static_cast<std::uint32_t>(at_ - span.start);
    span.inner = static_cast<std::uint32_t>(outline_->size() - place - 1);
  }

  bool other_value(std::size_t depth, bool users_keys) {
    if (!take('{') && !take('['))
      return take_word("true") || take_word("false") || take_word("null") || number();
    if (depth == kMaxJsonDepth) return refuse("the JSON is nested too deeply");
    return at_[-1] == '{' ? rest_of_object(depth + 1, users_keys) : rest_of_array(depth + 1, users_keys);
  }

  bool number() {
    take('-');
    if (!take('0') && !take_digits()) return false;
    if (take('.') && !take_digits()) return false;
    if (!take('e') && !take('E')) return true;
    if (!take('+')) take('-');
    return take_digits();
  }

  bool rest_of_escape() {
    // Comparisons would become a jump that is hard to predict.
    static constexpr auto kIsShortEscape = [] {
      std::array<bool, 256> table{};
      for (const char c : std::string_view("\"\\/bfnrt")) table.at(static_cast<unsigned char>(c)) = true;
      return table;
    }();
    if (take_if([](char c) { return kIsShortEscape[static_cast<unsigned char>(c)]; })) return true;
    if (!take('u')) return false;
    const auto is_hex = [](char c) {
      return (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'f');
    };
    return take_if(is_hex) && take_if(is_hex) && take_if(is_hex) && take_if(is_hex);
  }

  bool take_wide_characters() {
    do {
      std::string_view rest(at_, end_);
      take_character(rest);
      if (rest.data() == at_ + 1) return refuse("the text is not UTF-8");
      at_ = rest.data();
    } while (at_ != end_ && static_cast<signed char>(*at_) < 0);
    return true;
  }

  // As signed, the bytes of wide characters are below a space too.
  void skip_plain_text() {
    at_ = find_byte(at_, end_, [](auto c) { return (c < ' ') | (c == '"') | (c == '\\'); });
  }

  bool rest_of_string() {
    for (skip_plain_text(); !take('"'); skip_plain_text()) {
      if (take('\\')) {
        if (!rest_of_escape()) return false;
      } else if (at_ == end_ || static_cast<signed char>(*at_) >= 0 || !take_wide_characters()) {
        return false;
      }
    }
    return true;
  }

  bool rest_of_array(std::size_t depth, bool users_keys) {
    skip_blanks();
    if (take(']')) return true;
    while (value(depth, users_keys)) {
      if (!take(',')) return take(']');
    }
    return false;
  }

  bool member(std::size_t depth, bool users_keys) {
    skip_blanks();
    const char* const start = at_;
    if (!take('"')) return false;
    skip_plain_text();
    const bool is_plain = take('"');
    if (!is_plain && !rest_of_string()) return false;
    if (std::cmp_greater(at_ - start, kMaxJsonKeyLength)) return refuse("a key is too long");
    if (keys_.size() == kMaxJsonKeys) return refuse("an object has too many keys");
    std::string_view key(start + 1, at_ - 1);
    if (!is_plain) {
      key = decoded_ = Json({start, at_}).string();
      // Parsers cut a key at a zero, and drop or replace half a surrogate pair.
      if (key.find('\0') != std::string::npos || key.find(kReplacementCharacter) != std::string::npos)
        return refuse("a key has a zero or a broken character");
    }
    keys_.push_back(is_plain || users_keys ? hash_of_key(key, !users_keys)
                                           : hash_of_key(without_case(key), false));
    skip_blanks();
    if (!take(':')) return false;
    const bool may_nest = at_ != end_ && *at_ != '"';
    return value(depth, users_keys || (depth > 1 && may_nest && holds_users_keys(key)));
  }

  bool rest_of_object(std::size_t depth, bool users_keys) {
    skip_blanks();
    if (take('}')) return true;
    const std::size_t outer = keys_.size();
    for (bool more = true; more; more = take(',')) {
      if (!member(depth, users_keys)) return false;
    }
    std::uint64_t* const first = keys_.data() + outer;
    std::uint64_t* const last = keys_.data() + keys_.size();
    if (has_duplicate(first, last)) return refuse("an object has a key twice");
    keys_.resize(outer);
    return take('}');
  }

  const char* start_;
  const char* at_;
  const char* end_;
  JsonOutline* outline_;
  boost::container::small_vector<std::uint64_t, 64> keys_;  // hashes: a collision could only refuse
  std::string decoded_;
  std::string_view flaw_ = "the body is not JSON";
};
// NOLINTEND(misc-no-recursion)

}  // namespace

std::optional<std::string> find_json_flaw(std::string_view text, JsonOutline* outline) {
  return SyntaxCheck(text, outline).run();
}

bool holds_users_keys(std::string_view key) {
  static constexpr auto kKeys = std::to_array<std::string_view>(
      {"input_schema", "output_schema", "input_examples", "parameters", "schema", "input", "arguments",
       "json", "args", "response", "parametersjsonschema", "parameters_json_schema", "responseschema",
       "response_schema", "responsejsonschema", "response_json_schema", "env"});
  return std::ranges::any_of(
      kKeys, [key](std::string_view name) { return std::ranges::equal(name, key, {}, {}, in_lower_case); });
}

}  // namespace postern::proxy
