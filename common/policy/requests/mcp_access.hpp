// Judges a tool, resource, prompt or method of MCP by a rule's `mcp` block.
#pragma once

#include "common/policy/policy.hpp"
#include "common/policy/requests/operation.hpp"

namespace postern {

bool mcp_admits(const McpAccess& access, const Operation& operation);

}  // namespace postern
