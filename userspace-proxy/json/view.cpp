#include "userspace-proxy/json/view.hpp"

#include <fmt/format.h>

#include <charconv>

#include "common/utf8.hpp"
#include "userspace-proxy/json/scan.hpp"

namespace postern::proxy {
namespace {

// Just past the string that opens at `at`.
const char* end_of_string(const char* at, const char* end) {
  for (++at;; at += 2) {
    at = find_quote_or_escape(at, end);
    if (*at == '"') return at + 1;
  }
}

const char* end_of_value(const char* at, const char* end) {
  if (*at == '"') return end_of_string(at, end);
  if (*at != '{' && *at != '[') {
    while (at != end && *at != ',' && !is_json_blank(*at)) ++at;
    return at;
  }
  for (std::size_t depth = 0;;) {
    const char c = *at;
    at = c == '"' ? end_of_string(at, end) : at + 1;
    if (c == '{' || c == '[') ++depth;
    if ((c == '}' || c == ']') && --depth == 0) return at;
  }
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

Json Json::root_of(std::string_view document, const JsonOutline* outline) {
  document.remove_prefix(document.find_first_not_of(kJsonBlanks));
  Json root(document.substr(0, document.find_last_not_of(kJsonBlanks) + 1));
  if (outline != nullptr && !outline->empty()) root.span_ = outline->data();
  return root;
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
      const std::string_view room = rest.substr(0, most - result.size());
      const std::string_view run = room.substr(0, room.find('\\'));
      result += run;
      rest.remove_prefix(run.size());
    } else if (rest[1] == 'u') {
      append_utf8(result, take_code_point(rest));
    } else {
      result += kMeanings[kLetters.find(rest[1])];
      rest.remove_prefix(2);
    }
  }
  return result;
}

Children::Children(Json parent) : has_keys_(parent.is_object()) {
  if (!has_keys_ && !parent.is_array()) return;
  at_ = parent.text().data() + 1;
  last_ = &parent.text().back();
  if (parent.span_ == nullptr) return;
  span_ = parent.span_ + 1;
  spans_end_ = span_ + parent.span_->inner;
}

bool Children::next() {
  while (at_ != last_ && (*at_ == ',' || is_json_blank(*at_))) ++at_;
  if (at_ == last_) return false;
  if (has_keys_) {
    if (const char* stop = find_quote_or_escape(at_ + 1, last_); *stop == '"') {
      key_.clear();
      key_.append(at_ + 1, static_cast<std::size_t>(stop - at_ - 1));
      at_ = stop + 1;
    } else {
      take_value();
      key_ = value_.string();
    }
    while (*at_ == ':' || is_json_blank(*at_)) ++at_;
  }
  take_value();
  return true;
}

void Children::take_value() {
  if (span_ != spans_end_ && span_->start == at_) {
    value_.text_ = {at_, span_->size};
    value_.span_ = span_;
    span_ += 1 + span_->inner;
  } else {
    value_.text_ = {at_, end_of_value(at_, last_)};
    value_.span_ = nullptr;
  }
  at_ += value_.text_.size();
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
