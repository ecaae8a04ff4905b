#include "common/error.hpp"

#include <system_error>

namespace postern {

std::string describe_errno(int number) {
  return std::generic_category().message(number);
}

std::string printable(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  for (const char c : text) {
    if (c >= ' ' && c <= '~') {
      result += c;
    } else {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
    }
  }
  return result;
}

}  // namespace postern
