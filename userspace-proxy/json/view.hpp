// Reads JSON in place, so that a value's bytes can be found, and all others left as they are.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace postern::proxy {

constexpr std::string_view kJsonBlanks = " \t\r\n";
constexpr std::string_view kReplacementCharacter = "\xef\xbf\xbd";

// Where a document's longer values lie, in order, so that a reader can step over one without reading it
// again.
struct JsonSpan {
  const char* start;
  std::uint32_t size;
  std::uint32_t inner;  // how many of the following spans lie within it
};
using JsonOutline = std::vector<JsonSpan>;

// One value of a text that find_json_flaw() has passed, or an absent one.
class Json {
 public:
  Json() = default;
  // `text` is exactly the value.
  explicit Json(std::string_view text) : text_(text) {}
  // The outline must outlive the values that are read.
  static Json root_of(std::string_view document, const JsonOutline* outline = nullptr);

  std::string_view text() const { return text_; }
  bool is_absent() const { return text_.empty(); }
  // Neither absent nor null.
  bool is_given() const { return !is_absent() && text_ != "null"; }
  bool is_object() const { return text_.starts_with('{'); }
  bool is_array() const { return text_.starts_with('['); }
  bool is_string() const { return text_.starts_with('"'); }
  bool is_number() const { return text_.find_first_of("-0123456789") == 0; }
  // An array or object with nothing in it.
  bool is_hollow() const;
  // Decoded, and cut short after about `most` bytes. Empty for any other kind of value.
  std::string string(std::size_t most = 8192) const;

 private:
  friend class Children;

  std::string_view text_;
  const JsonSpan* span_ = nullptr;
};

// Steps through an object's members or an array's items. Any other value has none.
class Children {
 public:
  explicit Children(Json parent);

  bool next();
  const std::string& key() const { return key_; }
  Json value() const { return value_; }

 private:
  void take_value();

  const char* at_ = nullptr;
  const char* last_ = nullptr;  // the closing bracket
  const JsonSpan* span_ = nullptr;
  const JsonSpan* spans_end_ = nullptr;
  bool has_keys_;
  std::string key_;
  Json value_;
};

// As a parser that ignores case reads a key. Go's also folds the long s and the Kelvin sign.
std::string without_case(std::string_view key);
// Likewise, and without '_' and '-', so that imageUrl is image_url.
std::string loosely(std::string_view key);
// UTF-8 as it stands between a JSON string's quotes.
std::string json_escaped(std::string_view text);

}  // namespace postern::proxy
