#include "common/policy/loader/operation_bypass.hpp"

#include <algorithm>

#include "common/policy/loader/host_overlaps.hpp"
#include "common/policy/requests/guarded_paths.hpp"

namespace postern {
namespace {

constexpr auto kAsWritten = PathPattern::Purpose::allow;
constexpr auto kAnySpelling = PathPattern::Purpose::deny;

struct Overtaking {
  Place rule;
  std::string message;
};

class OvertakingSearch {
 public:
  OvertakingSearch(const Policy& policy, const std::vector<YamlNode>& egress) : policy_(policy) {
    for (Place place = 0; const EgressRule& rule : policy.egress) {
      conditions_.push_back(known_conditions(rule, egress[place++]));
      guarded_.push_back(guarded_paths(rule));
    }
  }

  std::optional<Overtaking> run() {
    std::optional<Overtaking> found;
    find_host_overlap(policy_, budget_, [&](const HostOverlap& target) {
      for (const Place guarded : target.rules) {
        for (const Api api : {Api::git, Api::graphql, Api::mcp}) {
          if (!found) found = search(target, guarded, api);
        }
      }
      return found.has_value();
    });
    return found;
  }

 private:
  void add_guarded(PathSet& set, Place rule, const auto& is_wanted) {
    budget_.spend(1 + guarded_[rule].size());
    for (const GuardedPath& path : guarded_[rule]) {
      if (is_wanted(path.api)) set.add(path.pattern, kAnySpelling);
    }
  }

  PathSet denied(const HostOverlap& target) {
    PathSet paths;
    paths.add("**//**", kAsWritten);  // refused as ambiguous
    for (const Place place : target.denials) {
      const std::vector<RequestCondition>& http = policy_.deny[place].http;
      budget_.spend(1 + http.size());
      if (http.empty()) paths.add("**", kAsWritten);
      for (const RequestCondition& condition : http) {
        if (condition.query.empty() && condition.methods.empty()) add_paths(paths, condition, kAnySpelling);
      }
    }
    return paths;
  }

  // A push is always a POST. GraphQL and MCP servers differ in which methods they take.
  void add_conditions(PathSet& set, Place rule, Api api) {
    for (const RequestCondition& condition : conditions_[rule]) {
      budget_.spend(1 + condition.paths.size());
      if (api != Api::git || condition.methods.empty() || std::ranges::count(condition.methods, "POST") != 0)
        add_paths(set, condition, kAsWritten);
    }
  }

  std::optional<Overtaking> search(const HostOverlap& target, Place guarded, Api api) {
    PathSet named;
    add_guarded(named, guarded, [&](Api other) { return other == api; });
    if (named.size() == 0) return std::nullopt;
    PathSet decided = denied(target);
    for (const Place rule : target.rules) {
      // Within a rule, a guarded path comes before `http`. But a bare name must not lose its meaning.
      PathSet taken;
      add_guarded(taken, rule, [&](Api other) { return other != api; });
      for (const std::string& repository : policy_.egress[rule].git.push) {
        for (const std::string& path : push_paths(repository)) taken.add(path, kAsWritten);
      }
      std::optional<std::string> path = find_path({&taken, &named}, decided, budget_);
      add_guarded(decided, rule, [&](Api other) { return other == api; });
      PathSet by_http;
      add_conditions(by_http, rule, api);
      if (!path && rule != guarded) path = find_path({&by_http, &named}, decided, budget_);
      if (path) return Overtaking{rule, describe(target, rule, guarded, api, *path)};
      if (rule == guarded) break;
    }
    return std::nullopt;
  }

  std::string describe(const HostOverlap& target, Place rule, Place guarded, Api api,
                       std::string_view path) const {
    const std::string request = fmt::format("{} on {} port {}", quote(path), target.host, target.port);
    if (rule == guarded) {
      return fmt::format(
          "this rule takes {} both with {} and without: narrow one entry, or move the wider one to a later "
          "rule",
          request, field_of(api));
    }
    return fmt::format(
        "this rule can take {} with no {}, before {} guards it: narrow this rule, or move it behind that one",
        request, field_of(api), quote(policy_.egress[guarded].name));
  }

  const Policy& policy_;
  std::vector<std::vector<RequestCondition>> conditions_;
  std::vector<std::vector<GuardedPath>> guarded_;
  SearchBudget budget_;
};

}  // namespace

void refuse_operation_bypass(const Policy& policy, const std::vector<YamlNode>& egress) {
  const auto first = std::ranges::find_if(
      policy.egress, [](const EgressRule& rule) { return !guarded_paths(rule).empty(); });
  if (first == policy.egress.end()) return;
  std::optional<Overtaking> found;
  try {
    found = OvertakingSearch(policy, egress).run();
  } catch (const Error& error) {
    egress[static_cast<std::size_t>(first - policy.egress.begin())].fail(
        "checking that no rule goes round this one takes {}: use fewer rules or wildcards for its hosts",
        error.what());
  }
  if (found) egress[found->rule].fail("{}", found->message);
}

}  // namespace postern
