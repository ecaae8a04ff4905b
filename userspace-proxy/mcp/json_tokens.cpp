#include "userspace-proxy/mcp/json_tokens.hpp"

#include <algorithm>
#include <utility>

#include "userspace-proxy/json/scan.hpp"
#include "userspace-proxy/json/syntax.hpp"

namespace postern::proxy::mcp {

Token JsonTokens::take(std::string_view& bytes) {
  if (in_string_) return take_rest_of_string(bytes);
  const char first = bytes.front();
  bytes.remove_prefix(1);
  switch (first) {
    case '"':
      in_string_ = true;
      text_ = '"';
      return take_rest_of_string(bytes);
    case '{':
    case '[':
      ++depth_;
      return first == '{' ? Token::object : Token::array;
    case '}':
    case ']':
      if (depth_ > 0) --depth_;
      return Token::close;
    case ',':
      return Token::comma;
    case ':':
      return Token::colon;
    default:
      if (is_json_blank(first)) return Token::blank;
      bytes.remove_prefix(std::min(bytes.size(), bytes.find_first_of("\"{[}],: \t\r\n")));
      return Token::word;
  }
}

Token JsonTokens::take_rest_of_string(std::string_view& bytes) {
  const char* at = bytes.begin();
  const char* const end = bytes.end();
  while (in_string_ && at != end) {
    if (!std::exchange(escaped_, false)) {
      at = find_quote_or_escape(at, end);
      if (at == end) break;
      escaped_ = in_string_ = *at == '\\';
    }
    ++at;
  }
  text_ += std::string_view(bytes.begin(), at).substr(0, kMaxNameBytes - text_.size());
  bytes = {at, end};
  return in_string_ ? Token::unfinished : Token::string;
}

// One that was cut short lacks its closing quote.
std::optional<std::string> JsonTokens::string() const {
  if (find_json_flaw(text_)) return std::nullopt;
  return Json(text_).string(kMaxNameBytes);
}

}  // namespace postern::proxy::mcp
