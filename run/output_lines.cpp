#include "run/output_lines.hpp"

#include <climits>
#include <utility>

#include "common/error.hpp"
#include "common/utf8.hpp"

namespace postern {
namespace {

// RecordParser, of any version, passes over what follows "postern: ".
constexpr std::string_view kOutputMark = "postern: | ";
constexpr std::size_t kMaxOutputLine = 4000;
constexpr std::size_t kMaxCharacterBytes = 4;
static_assert(kOutputMark.size() + kMaxOutputLine + 1 <= PIPE_BUF);

// Controls, Unicode's line ends, its marks of direction, and the byte order mark.
bool acts_on_reader(std::uint32_t point) {
  return (point < ' ' && point != '\t') || (point >= 0x7f && point <= 0x9f) ||
         (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069) || point == 0xfeff;
}

// A record begins at a brace, and a container runtime's log joins the lines that name a stream.
bool could_pose(std::string_view line) {
  return line.find('{') != std::string_view::npos || line.find(" stdout ") != std::string_view::npos;
}

}  // namespace

std::string OutputLines::take_line() {
  std::string line;
  std::string_view rest = begun_;
  while (!rest.empty()) {
    std::string_view after = rest;
    const std::uint32_t point = take_character(after);
    const std::string_view bytes = rest.substr(0, rest.size() - after.size());
    const bool is_broken = point >= 0x80 && bytes.size() == 1;
    const std::string shown = is_broken || acts_on_reader(point) ? printable(bytes) : std::string(bytes);
    if (line.size() + shown.size() > kMaxOutputLine) break;
    line += shown;
    rest = after;
  }
  begun_.erase(0, begun_.size() - rest.size());
  if (could_pose(line)) line.insert(0, kOutputMark);
  return line + '\n';
}

std::string OutputLines::take(std::string_view bytes) {
  std::string lines;
  for (const char c : bytes) {
    if (c == '\n') {
      lines += begun_.empty() && !after_return_ ? "\n" : take_rest();
      after_return_ = false;
    } else if (c == '\r') {
      after_return_ = after_return_ || !begun_.empty();
      lines += take_rest();
    } else {
      after_return_ = false;
      begun_ += c;
      if (begun_.size() >= kMaxOutputLine + kMaxCharacterBytes) lines += take_line();
    }
  }
  return lines;
}

std::string OutputLines::take_rest() {
  std::string lines;
  while (!begun_.empty()) lines += take_line();
  return lines;
}

}  // namespace postern
