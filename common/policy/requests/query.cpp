#include "common/policy/requests/query.hpp"

#include <algorithm>
#include <charconv>

namespace postern {
namespace {

// PHP and Node's parsers silently drop the parameters past this many.
constexpr std::ptrdiff_t kMaxParameters = 1000;

int lower(int byte) {
  return byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte;
}

int fold_name_byte(int byte) {
  return byte == '.' || byte == ' ' || byte == '+' || byte == '[' ? '_' : lower(byte);
}

// Has it a control byte, or a broken or double escape?
bool is_disguised(std::string_view text) {
  while (!text.empty()) {
    const int byte = take_query_byte(text);
    if (byte < ' ' || byte == 0x7f) return true;
    if (byte != '%') continue;
    std::string_view rest = text;
    const auto takes_digit = [&] {
      const int next = rest.empty() ? 0 : lower(take_query_byte(rest));
      return (next >= '0' && next <= '9') || (next >= 'a' && next <= 'f');
    };
    const bool first = takes_digit();
    if (first && takes_digit()) return true;
  }
  return false;
}

bool decodes_to(std::string_view sent, std::string_view name) {
  for (const char wanted : name) {
    if (sent.empty() || take_query_byte(sent) != static_cast<unsigned char>(wanted)) return false;
  }
  return sent.empty();
}

// One way to read a query.
struct Reading {
  std::string_view separators;
  bool plus_is_space = false;
  bool denies = false;  // so it ignores case, and spellings of the name count

  bool take_equal(std::string_view& pattern, std::string_view& value) const {
    const bool space = plus_is_space && value.front() == '+';
    const int wanted = take_query_byte(pattern);
    int found = take_query_byte(value);
    if (space) found = ' ';
    return denies ? lower(wanted) == lower(found) : wanted == found;
  }

  bool matches(std::string_view pattern, std::string_view value) const {
    bool starred = false;
    std::string_view after_star;
    std::string_view unclaimed;  // the value, from where the last star's match ends
    while (!value.empty()) {
      if (pattern.starts_with('*')) {
        pattern.remove_prefix(1);
        starred = true;
        after_star = pattern;
        unclaimed = value;
      } else if (pattern.empty() || !take_equal(pattern, value)) {
        if (!starred) return false;
        take_query_byte(unclaimed);
        pattern = after_star;
        value = unclaimed;
      }
    }
    return pattern.find_first_not_of('*') == std::string_view::npos;
  }

  // Origins differ on which of several values counts, so all must agree.
  Match match(const QueryCondition& condition, std::string_view query) const {
    bool some_match = false;
    bool some_doubt = false;
    while (!query.empty()) {
      const QueryParameter parameter = take_query_parameter(query, separators);
      if (is_disguised(parameter.name)) return Match::ambiguous;
      if (!query_name_reads_as(parameter.name, condition.name)) continue;
      const auto is_any = [](const std::string& pattern) { return pattern == "*"; };
      if (is_disguised(parameter.value) && std::ranges::none_of(condition.values, is_any)) {
        return Match::ambiguous;
      }
      const bool fits = std::ranges::any_of(
          condition.values, [&](const std::string& pattern) { return matches(pattern, parameter.value); });
      some_match = some_match || fits;
      some_doubt = some_doubt || !fits || (!denies && !decodes_to(parameter.name, condition.name));
    }
    if (!some_match) return Match::no;
    return some_doubt ? Match::ambiguous : Match::yes;
  }
};

}  // namespace

QueryParameter take_query_parameter(std::string_view& query, std::string_view separators) {
  const std::string_view text = query.substr(0, query.find_first_of(separators));
  query.remove_prefix(std::min(text.size() + 1, query.size()));
  const std::string_view name = text.substr(0, text.find('='));
  return {name, text.substr(std::min(name.size() + 1, text.size()))};
}

int take_query_byte(std::string_view& text) {
  const auto first = static_cast<unsigned char>(text.front());
  text.remove_prefix(1);
  if (first != '%') return first;
  std::uint8_t byte = 0;
  const std::string_view digits = text.substr(0, 2);
  if (digits.size() < 2 || std::from_chars(digits.begin(), digits.end(), byte, 16).ptr != digits.end()) {
    return kBrokenQueryEscape;
  }
  text.remove_prefix(2);
  return byte;
}

std::string decode_query_text(std::string_view text) {
  std::string decoded;
  while (!text.empty()) {
    const int byte = take_query_byte(text);
    decoded += byte == kBrokenQueryEscape ? '%' : static_cast<char>(byte);
  }
  return decoded;
}

bool query_name_reads_as(std::string_view sent, std::string_view name) {
  for (std::string_view rest = sent; !rest.empty(); sent = rest) {
    const int byte = take_query_byte(rest);
    const bool ignored = byte == ' ' || byte == '+' || byte == '[' || byte == ']';
    if (!ignored || name.starts_with(static_cast<char>(byte))) break;
    // PHP reads "[a" as "_a".
    if (byte == '[' && name.starts_with('_') && !rest.starts_with('_') && !rest.starts_with('%')) break;
  }
  for (const char wanted : name) {
    if (sent.empty() || fold_name_byte(take_query_byte(sent)) != fold_name_byte(wanted)) return false;
  }
  if (sent.empty()) return true;
  const int next = take_query_byte(sent);
  return next == '[' || next == ']' || next == 0;
}

Match match_query(const QueryCondition& condition, std::string_view query, PathPattern::Purpose purpose) {
  if (query.starts_with('?')) query.remove_prefix(1);
  const auto has = [&](char c) { return query.find(c) != std::string_view::npos; };
  if (has('#') ||
      std::ranges::count_if(query, [](char c) { return c == '&' || c == ';'; }) >= kMaxParameters) {
    return Match::ambiguous;
  }
  const bool denies = purpose == PathPattern::Purpose::deny;
  const Match usual = Reading{"&", true, denies}.match(condition, query);
  if (!has(';') && !has('+')) return usual;
  for (const Reading& reading :
       {Reading{"&", false, denies}, Reading{"&;", true, denies}, Reading{"&;", false, denies}}) {
    if (reading.match(condition, query) != usual) return Match::ambiguous;
  }
  return usual;
}

}  // namespace postern
