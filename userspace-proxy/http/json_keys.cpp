#include "userspace-proxy/http/json_keys.hpp"

#include <charconv>

#include "userspace-proxy/json/scan.hpp"

namespace postern::proxy {
namespace {

constexpr std::size_t kMaxKeyLength = 32;
constexpr std::size_t kUnicodeEscape = 6;

}  // namespace

void JsonKeys::feed(std::string_view bytes, const std::function<void(std::string_view)>& on_key) {
  for (const auto* next = bytes.begin(); next != bytes.end(); ++next) {
    if (in_string_ && !in_key_ && escape_.empty()) {
      next = find_quote_or_escape(next, bytes.end());
      if (next == bytes.end()) return;
    }
    if (!in_string_) {
      take_structure(*next);
    } else if (!escape_.empty() || *next == '\\') {
      take_escaped(*next);
    } else if (*next == '"') {
      in_string_ = false;
      if (in_key_) on_key(key_);
    } else if (key_.size() < kMaxKeyLength) {
      key_ += *next;
    }
  }
}

void JsonKeys::take_structure(char c) {
  if (c == '"') {
    in_string_ = true;
    in_key_ = key_is_next_;
    key_is_next_ = false;
    key_.clear();
  } else if (c == '{' || c == '[' || c == ',') {
    if (c != ',' && depth_++ == 0) in_object_ = c == '{';
    key_is_next_ = depth_ == 1 && in_object_;
  } else if ((c == '}' || c == ']') && depth_ > 0) {
    --depth_;
  }
}

void JsonKeys::take_escaped(char c) {
  escape_ += c;
  if (escape_.size() < 2 || (escape_[1] == 'u' && escape_.size() < kUnicodeEscape)) return;
  // Only \u can spell a letter, and only ASCII is of interest.
  unsigned code = '?';
  if (escape_[1] == 'u') std::from_chars(escape_.data() + 2, escape_.data() + escape_.size(), code, 16);
  if (in_key_ && key_.size() < kMaxKeyLength) key_ += code < 0x80 ? static_cast<char>(code) : '?';
  escape_.clear();
}

}  // namespace postern::proxy
