#include "userspace-proxy/json/syntax.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "common/utf8.hpp"
#include "userspace-proxy/http/fields.hpp"
#include "userspace-proxy/json/view.hpp"

namespace postern::proxy {
namespace {

// NOLINTBEGIN(misc-no-recursion): kMaxJsonDepth bounds it.
class SyntaxCheck {
 public:
  explicit SyntaxCheck(std::string_view text) : text_(text) {}

  std::optional<std::string> run() {
    if (value(0, false) && (at_ == text_.size() || refuse("bytes follow the JSON"))) return std::nullopt;
    return fmt::format("{}, at byte {}", flaw_, at_);
  }

 private:
  bool refuse(std::string_view flaw) {
    flaw_ = flaw;
    return false;
  }
  bool take_one_of(std::string_view choices) {
    if (at_ == text_.size() || choices.find(text_[at_]) == std::string_view::npos) return false;
    ++at_;
    return true;
  }
  bool take_run(std::string_view choices) {
    const std::size_t start =
        std::exchange(at_, std::min(text_.find_first_not_of(choices, at_), text_.size()));
    return at_ > start;
  }
  bool take(std::string_view word) {
    if (!text_.substr(at_).starts_with(word)) return false;
    at_ += word.size();
    return true;
  }

  bool value(std::size_t depth, bool users_keys) {
    take_run(kJsonBlanks);
    if (!bare_value(depth, users_keys)) return false;
    take_run(kJsonBlanks);
    return true;
  }

  bool bare_value(std::size_t depth, bool users_keys) {
    if (take("\"")) return rest_of_string();
    if (!take_one_of("{[")) return take("true") || take("false") || take("null") || number();
    if (depth == kMaxJsonDepth) return refuse("the JSON is nested too deeply");
    return text_[at_ - 1] == '{' ? rest_of_object(depth + 1, users_keys)
                                 : rest_of_array(depth + 1, users_keys);
  }

  bool number() {
    constexpr std::string_view kDigits = "0123456789";
    take("-");
    if (!take("0") && !take_run(kDigits)) return false;
    if (take(".") && !take_run(kDigits)) return false;
    if (!take_one_of("eE")) return true;
    take_one_of("+-");
    return take_run(kDigits);
  }

  bool rest_of_escape() {
    if (!take("u")) return take_one_of("\"\\/bfnrt");
    for (int digit = 0; digit < 4; ++digit) {
      if (!take_one_of("0123456789abcdefABCDEF")) return false;
    }
    return true;
  }

  bool rest_of_string() {
    while (at_ < text_.size()) {
      const auto byte = static_cast<unsigned char>(text_[at_]);
      if (byte >= 0x80) {
        std::string_view rest = text_.substr(at_);
        take_character(rest);
        if (text_.size() - rest.size() == at_ + 1) return refuse("the text is not UTF-8");
        at_ = text_.size() - rest.size();
        continue;
      }
      if (byte < ' ') return false;
      ++at_;
      if (byte == '"') return true;
      if (byte == '\\' && !rest_of_escape()) return false;
    }
    return false;
  }

  bool rest_of_array(std::size_t depth, bool users_keys) {
    take_run(kJsonBlanks);
    if (take("]")) return true;
    while (value(depth, users_keys)) {
      if (!take(",")) return take("]");
    }
    return false;
  }

  bool member(std::size_t depth, bool users_keys) {
    take_run(kJsonBlanks);
    const std::size_t start = at_;
    if (!take("\"") || !rest_of_string()) return false;
    if (at_ - start > kMaxJsonKeyLength) return refuse("a key is too long");
    if (keys_.size() == kMaxJsonKeys) return refuse("an object has too many keys");
    const std::string key = Json(text_.substr(start, at_ - start)).string();
    // Parsers cut a key at a zero, and drop or replace half a surrogate pair.
    if (key.find('\0') != std::string::npos || key.find(kReplacementCharacter) != std::string::npos)
      return refuse("a key has a zero or a broken character");
    keys_.push_back(std::hash<std::string>()(users_keys ? key : without_case(key)));
    take_run(kJsonBlanks);
    return take(":") && value(depth, users_keys || (depth > 1 && holds_users_keys(key)));
  }

  bool rest_of_object(std::size_t depth, bool users_keys) {
    take_run(kJsonBlanks);
    if (take("}")) return true;
    const std::size_t outer = keys_.size();
    for (bool more = true; more; more = take(",")) {
      if (!member(depth, users_keys)) return false;
    }
    const auto own = std::span(keys_).subspan(outer);
    std::ranges::sort(own);
    if (std::ranges::adjacent_find(own) != own.end()) return refuse("an object has a key twice");
    keys_.resize(outer);
    return take("}");
  }

  std::string_view text_;
  std::size_t at_ = 0;
  std::vector<std::size_t> keys_;  // hashes: a collision could only refuse
  std::string_view flaw_ = "the body is not JSON";
};
// NOLINTEND(misc-no-recursion)

}  // namespace

std::optional<std::string> find_json_flaw(std::string_view text) {
  return SyntaxCheck(text).run();
}

bool holds_users_keys(std::string_view key) {
  return is_one_of(key, {"input_schema", "output_schema", "input_examples", "parameters", "schema", "input",
                         "arguments", "env"});
}

}  // namespace postern::proxy
