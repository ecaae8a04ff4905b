// Reads what a request to an MCP endpoint does, in any revision of Streamable HTTP.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/policy/requests/operation.hpp"
#include "userspace-proxy/http/message.hpp"

namespace postern::proxy::mcp {

constexpr std::size_t kMaxBodyBytes = std::size_t{16} << 20U;
constexpr std::size_t kMaxMessages = 100;  // of a batch
constexpr std::size_t kMaxOperations = 256;

struct Reading {
  std::vector<Operation> operations;  // none for the protocol's housekeeping
  bool reply_may_list = false;
  std::optional<std::string> flaw;  // why it is refused, whatever the policy
  bool flaw_is_in_headers = false;
};

Reading read_request(const Head& request, std::string_view body);

}  // namespace postern::proxy::mcp
