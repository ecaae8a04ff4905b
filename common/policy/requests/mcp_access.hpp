// Judges a tool, resource, prompt or method of MCP by a rule's `mcp` block.
#pragma once

#include "common/policy/policy.hpp"
#include "common/policy/requests/operation.hpp"

namespace postern {

// What a wildcard matches must have one reading: no dot segment, doubled slash, backslash, control byte or
// escaped delimiter. The pattern `**` by itself takes any text.
bool mcp_admits(const McpAccess& access, const Operation& operation);

}  // namespace postern
