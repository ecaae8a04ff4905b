#include "common/policy/loader/operations_reader.hpp"

#include <algorithm>

#include "common/policy/loader/values.hpp"
#include "common/policy/requests/git.hpp"
#include "common/policy/requests/guarded_paths.hpp"

namespace postern {
namespace {

constexpr std::size_t kMaxListed = 1024;
constexpr std::size_t kMaxArguments = 32;

std::vector<YamlNode> within_limit(const YamlNode& block, std::string_view field) {
  std::vector<YamlNode> items = block.items_of(field);
  if (items.size() > kMaxListed) block.require(field).fail("more than the limit of {}", kMaxListed);
  return items;
}

// A pattern for glob_matches(), which has no way to name a star.
Expansion expand_pattern(const YamlNode& node, std::string_view written, ParameterSet& parameters) {
  if (node.is_null()) node.fail(R"(has no value: write "**" for any)");
  Expansion pattern = parameters.expand(node, written);
  if (std::ranges::count(pattern.text, '*') != std::ranges::count(written, '*'))
    node.fail("a parameter in {} holds a *, which would make it a pattern", quote(written));
  if (pattern.text.size() > kMaxPathPattern) node.fail("longer than the limit of {} bytes", kMaxPathPattern);
  return pattern;
}

std::optional<std::string> if_complete(Expansion expansion) {
  return expansion.complete ? std::optional(std::move(expansion.text)) : std::nullopt;
}

std::optional<std::string> read_value_pattern(const YamlNode& node, ParameterSet& parameters) {
  return if_complete(expand_pattern(node, node.is_null() ? std::string_view() : node.text(), parameters));
}

// As in the rest of a policy, a lone star is anything.
std::optional<std::string> read_name_pattern(const YamlNode& node, ParameterSet& parameters) {
  Expansion name = expand_pattern(node, node.is_null() ? "" : trim(node.text()), parameters);
  if (name.text.empty()) node.fail("is empty");
  if (name.text == "*") name.text = "**";
  return if_complete(std::move(name));
}

std::optional<std::string> read_field_pattern(const YamlNode& node, ParameterSet& parameters) {
  std::optional<std::string> field = read_name_pattern(node, parameters);
  if (field &&
      to_lower(*field).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_*") != std::string::npos)
    node.fail("{} is not the name of one root field, such as createIssue, or a pattern with *",
              quote(*field));
  return field;
}

std::optional<std::string> read_ref_pattern(const YamlNode& node, ParameterSet& parameters) {
  std::optional<std::string> pattern = read_name_pattern(node, parameters);
  if (!pattern) return std::nullopt;
  if (pattern == "**") return "refs/**";
  if (!pattern->starts_with("refs/"))
    node.fail("{} is not a whole ref: write {}", quote(*pattern), quote("refs/heads/" + *pattern));
  std::string example = *pattern;
  std::ranges::replace(example, '*', 'x');
  if (!is_ref_name(example)) node.fail("no ref can match {}: see git check-ref-format", quote(*pattern));
  return pattern;
}

// While a parameter has no value, the policy is only summarised.
std::string guarded_or_stand_in(const YamlNode& node, std::optional<std::string> path, const char* stand_in) {
  if (path && path->size() > kMaxGuardedPath) node.fail("longer than the limit of {} bytes", kMaxGuardedPath);
  return std::move(path).value_or(stand_in);
}

std::string read_guarded_path(const YamlNode& block, ParameterSet& parameters, const char* stand_in) {
  const YamlNode node = block.require("path");
  std::string path = guarded_or_stand_in(node, read_path(node, parameters), stand_in);
  if (!RequestPath(path).has_one_reading()) node.fail("origins read {} in more than one way", quote(path));
  return path;
}

RefAccess read_ref_access(const YamlNode& entry, ParameterSet& parameters) {
  entry.allow_fields({"repository", "refs", "delete"});
  const YamlNode repository = entry.require("repository");
  RefAccess access{guarded_or_stand_in(repository, read_repository(repository, parameters), "stand-in"),
                   {"refs/**"}};
  if (const auto refs = entry.find("refs")) {
    if (refs->items().empty())
      refs->fail("the list is empty: fill it in, or remove the field to allow every ref");
    access.refs = read_set(within_limit(entry, "refs"), parameters, read_ref_pattern);
  }
  if (const auto may_delete = entry.find("delete")) access.may_delete = may_delete->boolean();
  return access;
}

GitAccess read_git(const YamlNode& block, ParameterSet& parameters) {
  block.allow_fields({"fetch", "push"});
  std::vector<YamlNode> names = block.items_of("push");
  if (block.items_of("fetch").empty() && names.empty()) block.fail("needs a repository under fetch or push");
  GitAccess access{read_set(block.items_of("fetch"), parameters, read_repository)};
  for (const YamlNode& entry : names) {
    if (entry.is_mapping()) access.push_refs.push_back(read_ref_access(entry, parameters));
  }
  if (access.push_refs.size() > kMaxListed)
    block.fail("more entries with refs than the limit of {}", kMaxListed);
  std::ranges::sort(access.push_refs);
  std::erase_if(names, [](const YamlNode& entry) { return entry.is_mapping(); });
  access.push = read_set(names, parameters, read_repository);
  // The rule must still look limited.
  if (access.empty()) access.fetch.emplace_back("stand-in");
  return access;
}

GraphqlAccess read_graphql(const YamlNode& block, ParameterSet& parameters) {
  block.allow_fields({"path", "queries", "mutations", "subscriptions", "persisted"});
  const auto fields = [&](std::string_view list) {
    return read_set(within_limit(block, list), parameters, read_field_pattern);
  };
  return {read_guarded_path(block, parameters, "/stand-in/graphql"), fields("queries"), fields("mutations"),
          fields("subscriptions"), read_set(within_limit(block, "persisted"), parameters, read_name_pattern)};
}

std::optional<McpTool> read_tool(const YamlNode& entry, ParameterSet& parameters) {
  if (entry.is_mapping()) entry.allow_fields({"name", "arguments"});
  std::optional<std::string> name =
      read_name_pattern(entry.is_mapping() ? entry.require("name") : entry, parameters);
  McpTool tool{name.value_or("")};
  if (const auto arguments = entry.is_mapping() ? entry.find("arguments") : std::nullopt) {
    const std::vector<YamlNode> keys = arguments->keys();
    if (keys.empty()) arguments->fail("names no argument: fill it in, or remove the field");
    if (keys.size() > kMaxArguments) arguments->fail("more than the limit of {}", kMaxArguments);
    for (const YamlNode& key : keys) {
      const YamlNode value = arguments->require(key.text());
      const std::vector<YamlNode> patterns =
          value.is_list() ? within_limit(*arguments, key.text()) : std::vector{value};
      if (patterns.empty()) value.fail("the list is empty: fill it in, or remove the argument");
      tool.arguments.push_back({key.text(), read_set(patterns, parameters, read_value_pattern)});
    }
    std::ranges::sort(tool.arguments);
  }
  return name ? std::optional(std::move(tool)) : std::nullopt;
}

McpAccess read_mcp(const YamlNode& block, ParameterSet& parameters) {
  block.allow_fields({"path", "tools", "resources", "prompts", "methods"});
  const auto names = [&](std::string_view list) {
    return read_set(within_limit(block, list), parameters, read_name_pattern);
  };
  return {read_guarded_path(block, parameters, "/stand-in/mcp"),
          read_set(within_limit(block, "tools"), parameters, read_tool), names("resources"), names("prompts"),
          names("methods")};
}

}  // namespace

void read_operations(const YamlNode& node, ParameterSet& parameters, EgressRule& rule) {
  if (const auto git = node.find("git")) rule.git = read_git(*git, parameters);
  if (const auto graphql = node.find("graphql")) rule.graphql = read_graphql(*graphql, parameters);
  if (const auto mcp = node.find("mcp")) rule.mcp = read_mcp(*mcp, parameters);
  for (const char* field : {"graphql", "mcp"}) {
    const auto block = node.find(field);
    if (block && !rule.upgrade.empty())
      block->fail("cannot guard what follows an upgrade: remove upgrade from this rule");
    if (block && node.find("llm")) block->fail("llm would refuse its requests: give it a rule of its own");
  }
}

}  // namespace postern
