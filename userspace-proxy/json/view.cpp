#include "userspace-proxy/json/view.hpp"

#include <fmt/format.h>

#include <charconv>

#include "common/utf8.hpp"

namespace postern::proxy {
namespace {

// Just past the string that opens at `at`.
std::size_t end_of_string(std::string_view text, std::size_t at) {
  for (;;) {
    at = text.find('"', at + 1);
    const std::size_t backslashes = at - 1 - text.find_last_not_of('\\', at - 1);
    if (backslashes % 2 == 0) return at + 1;
  }
}

std::size_t length_of_value(std::string_view text) {
  if (text.front() == '"') return end_of_string(text, 0);
  if (text.front() != '{' && text.front() != '[') return text.find_first_of(",]} \t\r\n");
  std::size_t at = 1;
  for (std::size_t depth = 1; depth > 0;) {
    const char c = text[at];
    at = c == '"' ? end_of_string(text, at) : at + 1;
    if (c == '{' || c == '[') ++depth;
    if (c == '}' || c == ']') --depth;
  }
  return at;
}

unsigned take_code_unit(std::string_view& text) {
  unsigned unit = 0;
  std::from_chars(text.begin() + 2, text.begin() + 6, unit, 16);
  text.remove_prefix(6);
  return unit;
}

// Removes one \u escape, or the two of a surrogate pair.
unsigned take_code_point(std::string_view& text) {
  const unsigned first = take_code_unit(text);
  if (first < 0xd800 || first > 0xdfff) return first;
  std::string_view rest = text;
  const unsigned second = first < 0xdc00 && rest.starts_with("\\u") ? take_code_unit(rest) : 0;
  if (second < 0xdc00 || second > 0xdfff) return 0xfffd;
  text = rest;
  return 0x10000 + ((first - 0xd800) << 10U) + (second - 0xdc00);
}

}  // namespace

Json Json::root_of(std::string_view document) {
  document.remove_prefix(document.find_first_not_of(kJsonBlanks));
  return Json(document.substr(0, document.find_last_not_of(kJsonBlanks) + 1));
}

bool Json::is_hollow() const {
  return (is_object() || is_array()) && text_.find_first_not_of(kJsonBlanks, 1) == text_.size() - 1;
}

std::string Json::string(std::size_t most) const {
  constexpr std::string_view kLetters = "\"\\/bfnrt", kMeanings = "\"\\/\b\f\n\r\t";
  std::string result;
  if (!is_string()) return result;
  for (std::string_view rest = text_.substr(1, text_.size() - 2); !rest.empty() && result.size() < most;) {
    if (rest.front() != '\\') {
      result += rest.front();
      rest.remove_prefix(1);
    } else if (rest[1] == 'u') {
      append_utf8(result, take_code_point(rest));
    } else {
      result += kMeanings[kLetters.find(rest[1])];
      rest.remove_prefix(2);
    }
  }
  return result;
}

Children::Children(Json parent)
    : rest_(parent.is_object() || parent.is_array() ? parent.text().substr(1) : "]"),
      has_keys_(parent.is_object()) {}

bool Children::next() {
  rest_.remove_prefix(rest_.find_first_not_of(kJsonBlanks));
  if (rest_.size() == 1) return false;
  if (has_keys_) key_ = take_value().string();
  value_ = take_value();
  return true;
}

Json Children::take_value() {
  rest_.remove_prefix(rest_.find_first_not_of(",: \t\r\n"));
  const Json value(rest_.substr(0, length_of_value(rest_)));
  rest_.remove_prefix(value.text().size());
  return value;
}

std::string without_case(std::string_view key) {
  constexpr std::string_view kLongS = "\xc5\xbf", kKelvin = "\xe2\x84\xaa";
  std::string result;
  while (!key.empty()) {
    const char c = key.front();
    if (key.starts_with(kLongS)) {
      result += 's';
      key.remove_prefix(kLongS.size());
    } else if (key.starts_with(kKelvin)) {
      result += 'k';
      key.remove_prefix(kKelvin.size());
    } else {
      result += c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
      key.remove_prefix(1);
    }
  }
  return result;
}

std::string loosely(std::string_view key) {
  std::string result = without_case(key);
  std::erase_if(result, [](char c) { return c == '_' || c == '-'; });
  return result;
}

std::string json_escaped(std::string_view text) {
  std::string result;
  for (const char c : text) {
    if (c == '\n') {
      result += "\\n";
    } else if (static_cast<unsigned char>(c) < ' ') {
      result += fmt::format("\\u{:04x}", static_cast<int>(c));
    } else {
      if (c == '"' || c == '\\') result += '\\';
      result += c;
    }
  }
  return result;
}

}  // namespace postern::proxy
