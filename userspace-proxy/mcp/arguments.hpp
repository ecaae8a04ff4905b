// Reads a tool's arguments, as far as a rule's patterns can match them.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "common/policy/requests/operation.hpp"
#include "userspace-proxy/json/view.hpp"

namespace postern::proxy::mcp {

// The memory that one argument may take, and all those of a request.
constexpr std::size_t kMaxArgumentBytes = 8192;
constexpr std::size_t kMaxArgumentsBytes = 65536;

// A string's text, a number as it is written, "true" or "false". Nothing if it is over `most` bytes.
std::optional<std::string> scalar_text(Json value, std::size_t most);

// Takes their size from `room`. Leaves out an argument that does not fit, and both of two that some servers
// take for one, such as repo_name and repoName. Nothing if two names differ only in letter case.
std::optional<std::vector<ToolArgument>> read_arguments(Json arguments, std::size_t& room);

}  // namespace postern::proxy::mcp
