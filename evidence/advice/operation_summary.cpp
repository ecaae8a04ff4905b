#include "evidence/advice/operation_summary.hpp"

#include <algorithm>

#include "common/policy/requests/git.hpp"
#include "common/policy/requests/guarded_paths.hpp"
#include "common/words.hpp"
#include "evidence/advice/yaml_list.hpp"

namespace postern {
namespace {

constexpr std::size_t kMaxNames = 256;

// A sandbox chose the name, so it must not become a pattern or a parameter.
bool can_be_listed(const Operation& operation) {
  const std::string& name = operation.name;
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '*'; };
  if (name.empty() || name.size() > kMaxPathPattern || trim(name) != name ||
      !std::ranges::all_of(name, is_plain) || name.find("${") != std::string::npos)
    return false;
  if (operation.api() == Api::git) return is_ref_name(name);
  return operation.kind >= Operation::Kind::persisted_query ||
         to_lower(name).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string::npos;
}

std::string_view list_of(Operation::Kind kind) {
  constexpr auto kLists =
      std::to_array<std::string_view>({"refs", "refs", "queries", "mutations", "subscriptions", "persisted",
                                       "tools", "resources", "prompts", "methods"});
  return kLists.at(static_cast<std::size_t>(kind));
}

}  // namespace

std::vector<Operation> operations_of(const AuditRecord& record) {
  std::vector<Operation> operations;
  for (const std::string_view text : record.operations) {
    if (auto operation = Operation::parse(text)) operations.push_back(std::move(*operation));
  }
  return operations;
}

std::string_view OperationSummary::add(const AuditRecord& record, Api api) {
  std::string_view obstacle;
  for (const std::string_view text : record.operations) {
    std::optional<Operation> operation = Operation::parse(text);
    if (!operation) {
      obstacle = "the log lists only some of what this request did: write a pattern";
    } else if (operation->api() != api || !can_be_listed(*operation)) {
      obstacle = "no rule can name exactly what this request did";
    } else if (size_ == kMaxNames) {
      obstacle = "over 256 refs, root fields or tools, which are never widened: write a pattern";
    } else {
      size_ += names_[operation->kind].insert(std::move(operation->name)).second ? 1U : 0U;
    }
  }
  return obstacle;
}

std::vector<std::string> OperationSummary::push_entries(const std::string& repository) const {
  std::vector<std::string> entries;
  entries.reserve(names_.size());
  for (const auto& [kind, refs] : names_) {
    entries.push_back(fmt::format("{{repository: {}, refs: {}{}}}", yaml_text(repository), yaml_list(refs),
                                  kind == Operation::Kind::delete_ref ? ", delete: true" : ""));
  }
  return entries;
}

std::string OperationSummary::block(Api api, const std::string& path) const {
  std::string text = fmt::format(", {}: {{path: {}", field_of(api), yaml_text(path));
  for (const auto& [kind, names] : names_) text += fmt::format(", {}: {}", list_of(kind), yaml_list(names));
  return text + '}';
}

}  // namespace postern
