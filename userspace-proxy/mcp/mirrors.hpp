// Compares the headers that mirror a message with the message, since a gateway may act on them alone.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "userspace-proxy/http/message.hpp"
#include "userspace-proxy/json/view.hpp"

namespace postern::proxy::mcp {

constexpr std::size_t kMaxMirroredArguments = 64;
constexpr std::size_t kMaxMirroredDepth = 8;

// What headers may repeat. A response, and a request with no body, have none of it.
struct Mirrored {
  std::string_view method;
  Json name;    // of the tool, resource or prompt
  Json params;  // without such a name, Mcp-Name may be any of these, such as a task's ID
  Json arguments;
};

// Says which of Mcp-Method, Mcp-Name and Mcp-Param-* disagrees. A header that is missing is the server's to
// refuse.
std::optional<std::string> find_mismatch(const Fields& fields, const Mirrored& message);

}  // namespace postern::proxy::mcp
