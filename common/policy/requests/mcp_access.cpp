#include "common/policy/requests/mcp_access.hpp"

#include <algorithm>

#include "common/policy/requests/glob.hpp"

namespace postern {
namespace {

bool has_argument(const std::vector<ToolArgument>& arguments, const QueryCondition& condition) {
  const auto found = std::ranges::find(arguments, condition.name, &ToolArgument::name);
  return found != arguments.end() && !found->values.empty() &&
         std::ranges::all_of(found->values, [&](const std::string& value) {
           return any_glob_matches(condition.values, value);
         });
}

bool admits_call(const McpTool& tool, const Operation& call) {
  return glob_matches(tool.name, call.name) &&
         (!call.arguments || std::ranges::all_of(tool.arguments, [&](const QueryCondition& condition) {
           return has_argument(*call.arguments, condition);
         }));
}

}  // namespace

bool mcp_admits(const McpAccess& access, const Operation& operation) {
  switch (operation.kind) {
    case Operation::Kind::tool:
      return std::ranges::any_of(access.tools,
                                 [&](const McpTool& tool) { return admits_call(tool, operation); });
    case Operation::Kind::resource:
      return any_glob_matches(access.resources, operation.name);
    case Operation::Kind::prompt:
      return any_glob_matches(access.prompts, operation.name);
    case Operation::Kind::mcp_method:
      return any_glob_matches(access.methods, operation.name);
    default:
      return false;
  }
}

}  // namespace postern
