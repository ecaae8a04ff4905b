// Finds the end of a command's output in the stream itself.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>

#include "common/words.hpp"

namespace postern::harness {

// An exec stream can lose the end of its output while the API server reports success. Probably a ping crosses
// the runtime's close, which follows the last byte at once, and the reset drops what is still on its way. So
// the pod's shell ends each stream with a mark and its status in three digits, and then waits for the reader
// to leave.
class EndMark {
 public:
  explicit EndMark(std::string mark) : mark_(std::move(mark)) {}

  // Returns the output among these bytes. What may be the start of the mark waits for the next.
  std::string pass(std::string_view bytes) {
    if (mark_.empty() || status_) return std::string(status_ ? "" : bytes);
    held_ += bytes;
    std::size_t end = held_.find(mark_);
    if (end == std::string::npos) {
      end = std::min(held_.rfind(mark_[0]), held_.size());
      if (!mark_.starts_with(std::string_view(held_).substr(end))) end = held_.size();
    } else if (held_.size() >= end + mark_.size() + kDigits) {
      // The 1 lets the number have leading zeros.
      status_ = static_cast<int>(
          parse_decimal('1' + held_.substr(end + mark_.size(), kDigits)).value_or(1255) - 1000);
    }
    std::string output = held_.substr(0, end);
    held_.erase(0, end);
    return output;
  }

  std::optional<int> status() const { return status_; }

 private:
  static constexpr std::size_t kDigits = 3;

  std::string mark_;  // its first byte is nowhere else in it; if it is empty, all is output
  std::string held_;
  std::optional<int> status_;
};

}  // namespace postern::harness
