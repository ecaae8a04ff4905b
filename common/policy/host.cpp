#include "common/policy/host.hpp"

namespace postern {
namespace {

constexpr std::size_t kMaxName = 253;
constexpr std::size_t kMaxLabel = 63;

// Resolvers and URL parsers take a name that ends in a number, such as 127.1 or 0x7f000001, for an address.
bool is_number(std::string_view label) {
  if (label.starts_with("0x"))
    return label.find_first_not_of("0123456789abcdef", 2) == std::string_view::npos;
  return label.find_first_not_of("0123456789") == std::string_view::npos;
}

}  // namespace

std::optional<std::string> normalize_host(std::string_view name) {
  if (name.ends_with('.')) name.remove_suffix(1);
  if (name.size() > kMaxName) return std::nullopt;
  std::string host(name);
  std::size_t label = 0;
  for (char& c : host) {
    if (c == '.') {
      if (label == 0) return std::nullopt;
      label = 0;
      continue;
    }
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
    const bool valid = (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '-' || c == '_';
    if (!valid || ++label > kMaxLabel) return std::nullopt;
  }
  if (label == 0 || is_number(std::string_view(host).substr(host.size() - label))) return std::nullopt;
  return host;
}

}  // namespace postern
