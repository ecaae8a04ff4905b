// Tells the data of an event stream from the bytes that frame it, in constant memory.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace postern::proxy::mcp {

class EventLines {
 public:
  enum class Part : std::uint8_t { data, framing, end_of_event };

  // Removes some bytes of one kind from `bytes`, which must not be empty.
  Part take(std::string_view& bytes) {
    const char first = bytes.front();
    const bool follows_return = std::exchange(after_return_, first == '\r');
    if (first == '\r' || first == '\n') {
      bytes.remove_prefix(1);
      const bool is_blank_line = field_.empty() && !(follows_return && first == '\n');
      field_.clear();
      return is_blank_line ? Part::end_of_event : Part::framing;
    }
    if (!field_.ends_with(':') && field_.size() < kFirstField.size()) {
      field_ += first;
      bytes.remove_prefix(1);
      return Part::framing;
    }
    const auto* end = std::ranges::find_if(bytes, [](char c) { return c == '\r' || c == '\n'; });
    bytes = {end, bytes.end()};
    return field_ == "data:" || field_ == kFirstField ? Part::data : Part::framing;
  }

 private:
  static constexpr std::string_view kFirstField = "\ufeffdata:";  // a stream may begin with a byte order mark

  std::string field_;  // the start of the current line
  bool after_return_ = false;
};

}  // namespace postern::proxy::mcp
