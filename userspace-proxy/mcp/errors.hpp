// Words a refusal as JSON-RPC errors.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace postern::proxy::mcp {

// MCP reserves the range of JSON-RPC's server errors, so postern's own code lies outside it.
enum class ErrorCode : std::int16_t {
  invalid_request = -32600,
  method_not_found = -32601,
  header_mismatch = -32020,
  forbidden = 403
};

struct Callers {
  std::vector<std::string> ids;  // of the requests, as JSON
  bool in_batch = false;
};

// Finds what it can in a body that is flawed or cut short.
Callers find_callers(std::string_view body);
// An error for each caller, or one with a null ID if there is none. `message` is UTF-8.
std::string error_reply(const Callers& callers, ErrorCode code, std::string_view message);

}  // namespace postern::proxy::mcp
