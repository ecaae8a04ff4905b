#include "common/policy/requests/mcp_access.hpp"

#include <algorithm>

#include "common/policy/requests/glob.hpp"
#include "common/policy/requests/path.hpp"

namespace postern {
namespace {

// Could a server that reads `text` as a path or a URI arrive at something that the pattern does not match?
bool may_lead_out(std::string_view pattern, std::string_view text) {
  for (const char end : {'?', '#', ';'}) {
    const std::size_t at = text.find(end);
    if (at != std::string_view::npos && pattern.find(end) == std::string_view::npos &&
        !glob_matches(pattern, text.substr(0, at))) {
      return true;
    }
  }
  // The segments that the pattern spells out are the operator's own, and so are a URI's first slashes.
  std::size_t from = pattern.rfind('/', pattern.find('*')) + 1;
  if (const std::size_t slash = text.find('/'); slash == 0 || (slash < text.size() && text[slash - 1] == ':'))
    from = std::max(from, std::min(text.find_first_not_of('/', slash), text.size()));
  std::string path = '/' + std::string(text.substr(from));
  if (path.find("\ufffd") != std::string::npos) return true;  // stands for a character that some parsers drop
  std::ranges::replace_if(path, [](char c) { return c == '?' || c == '#'; }, ';');
  const RequestPath whole(path);
  if (whole.has_one_reading() || !whole.plain()) return !whole.plain();
  // The delimiters have been dealt with above, but not their escapes.
  std::ranges::replace(path, ';', '_');
  return !RequestPath(path).has_one_reading();
}

bool covers(std::string_view pattern, std::string_view text) {
  return glob_matches(pattern, text) &&
         (pattern == "**" || pattern.find('*') == std::string_view::npos || !may_lead_out(pattern, text));
}

bool any_covers(const std::vector<std::string>& patterns, std::string_view text) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) { return covers(pattern, text); });
}

bool has_argument(const std::vector<ToolArgument>& arguments, const QueryCondition& condition) {
  const auto found = std::ranges::find(arguments, condition.name, &ToolArgument::name);
  return found != arguments.end() && !found->values.empty() &&
         std::ranges::all_of(found->values,
                             [&](const std::string& value) { return any_covers(condition.values, value); });
}

bool admits_call(const McpTool& tool, const Operation& call) {
  return covers(tool.name, call.name) &&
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
      return any_covers(access.resources, operation.name);
    case Operation::Kind::prompt:
      return any_covers(access.prompts, operation.name);
    case Operation::Kind::mcp_method:
      return any_covers(access.methods, operation.name);
    default:
      return false;
  }
}

}  // namespace postern
