// However a push is cut into pieces it reads the same, and no command before its first flush goes unseen.
#include <algorithm>
#include <cassert>

#include "common/policy/requests/git.hpp"
#include "userspace-proxy/git/push_reader.hpp"

namespace postern::proxy {
namespace {

std::pair<std::string, std::vector<Operation>> read_push(std::string_view body, std::size_t piece) {
  PushReader reader;
  for (; !body.empty(); body.remove_prefix(std::min(piece, body.size()))) reader.feed(body.substr(0, piece));
  reader.end();
  assert(reader.is_done());
  return {reader.flaw(), reader.take_refs()};
}

// As the most lenient server would: every line of every packet that begins with two object IDs.
std::size_t count_commands(std::string_view body) {
  std::size_t commands = 0;
  for (std::size_t size = 0; (size = std::stoul(std::string(body.substr(0, 4)), nullptr, 16)) != 0;
       body.remove_prefix(size)) {
    for (std::string_view text = body.substr(4, size - 4); !text.empty();
         text.remove_prefix(std::min(text.find('\n'), text.size() - 1) + 1)) {
      const std::size_t digits = text.find_first_not_of("0123456789abcdefABCDEF");
      if ((digits == 40 || digits == 64) && text[digits] == ' ' && text.size() > 2 * digits + 2) ++commands;
    }
  }
  return commands;
}

}  // namespace
}  // namespace postern::proxy

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace postern::proxy;  // NOLINT(google-build-using-namespace)
  const std::string_view body(reinterpret_cast<const char*>(data), size);
  const auto whole = read_push(body, SIZE_MAX);
  assert(whole == read_push(body, 1) && whole == read_push(body, 37));
  if (!whole.first.empty()) return 0;
  assert(whole.second.size() == count_commands(body));
  for (const postern::Operation& ref : whole.second) assert(postern::is_ref_name(ref.name));
  return 0;
}
