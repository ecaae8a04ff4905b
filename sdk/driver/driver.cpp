// What every backend gets from its run().
#include "postern/driver.hpp"

#include <algorithm>

#include "common/words.hpp"
#include "sdk/driver/scripts.hpp"

namespace postern {
namespace {

std::string as_operand(const std::string& path) {
  if (path.empty()) throw Refused("a file's path cannot be empty");
  return path.starts_with('/') ? path : "./" + path;
}

}  // namespace

Driver::~Driver() = default;

std::string Driver::read_file(const std::string& path, std::size_t most, std::chrono::milliseconds deadline) {
  constexpr const char* kRead = R"(
    [ -e "$1" ] || { echo "there is no such file" >&2; exit 1; }
    [ -f "$1" ] || { echo "it is not a regular file" >&2; exit 1; }
    exec head -c "$2" "$1")";
  most = std::min(most, std::size_t{1} << 40U);
  std::string content;
  const auto require_room = [&](std::size_t size, std::size_t room) {
    if (size > room) throw Error("cannot read {}: it is over the limit of {} bytes", quote(path), most);
  };
  harness::succeed(*this,
                   {.command = harness::script(kRead, {as_operand(path), std::to_string(most + 1)}),
                    .on_output =
                        [&](std::string_view bytes) {
                          require_room(content.size() + bytes.size(), most + 1);
                          content += bytes;
                        },
                    .deadline = deadline},
                   "read " + quote(path));
  require_room(content.size(), most);
  return content;
}

void Driver::write_file(const std::string& path, std::string_view content, unsigned mode,
                        std::chrono::milliseconds deadline) {
  constexpr const char* kWrite = R"(
    [ -f "$1" ] || [ ! -e "$1" ] || { echo "it is not a regular file" >&2; exit 1; }
    mkdir -p "${1%/*}/" && cat >"$1" && chmod "$2" "$1")";
  harness::succeed(*this,
                   {.command = harness::script(kWrite, {as_operand(path), fmt::format("{:o}", mode & 0777U)}),
                    .more_input = harness::in_pieces(content),
                    .deadline = deadline},
                   "write " + quote(path));
}

}  // namespace postern
