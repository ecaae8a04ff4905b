// Splits a stream of JSON into tokens, in constant memory. It validates nothing, so it also reads flawed
// text.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace postern::proxy::mcp {

// Of a name, a URI or an ID, as it is written in JSON.
constexpr std::size_t kMaxNameBytes = 8192;

enum class Token : std::uint8_t { blank, object, array, close, comma, colon, unfinished, string, word };

class JsonTokens {
 public:
  // Removes one token from `bytes`, which must not be empty. A word, such as a number, may come in parts.
  Token take(std::string_view& bytes);
  // How many brackets are open.
  std::size_t depth() const { return depth_; }
  // The latest string, decoded. Nothing if it is malformed or over kMaxNameBytes.
  std::optional<std::string> string() const;

 private:
  Token take_rest_of_string(std::string_view& bytes);

  std::size_t depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
  std::string text_;  // with its quotes
};

}  // namespace postern::proxy::mcp
