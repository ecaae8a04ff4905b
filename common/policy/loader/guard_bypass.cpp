#include "common/policy/loader/guard_bypass.hpp"

#include <algorithm>
#include <set>

#include "common/error.hpp"
#include "common/policy/loader/host_overlaps.hpp"
#include "common/policy/loader/values.hpp"
#include "common/words.hpp"

namespace postern {
namespace {

using Conditions = std::vector<RequestCondition>;
using PathPurpose = PathPattern::Purpose;

bool takes_method(const RequestCondition& condition, std::string_view method) {
  return condition.methods.empty() || std::ranges::find(condition.methods, method) != condition.methods.end();
}

struct HostAndPort : HostOverlap {
  std::vector<Place> guarded;
  std::vector<Place> unguarded;
};

struct Bypass {
  Place unguarded;
  Place guarded;
  std::string request;
};

class BypassSearch {
 public:
  BypassSearch(const Policy& policy, const std::vector<YamlNode>& egress, const GuardedRequests& requests)
      : policy_(policy), requests_(requests) {
    for (Place place = 0; const EgressRule& rule : policy.egress)
      conditions_.push_back(known_conditions(rule, egress[place++]));
    for (const std::string& path : requests.paths) calls_.add(path, PathPurpose::deny);
    for (const std::string& path : requests.websocket_paths) websocket_calls_.add(path, PathPurpose::deny);
  }

  std::optional<Bypass> run() {
    std::optional<Bypass> bypass;
    find_host_overlap(policy_, budget_, [&](const HostOverlap& overlap) {
      HostAndPort target{overlap};
      for (const Place place : overlap.rules)
        (requests_.is_guarded(policy_.egress[place]) ? target.guarded : target.unguarded).push_back(place);
      bypass = search(target);
      return bypass.has_value();
    });
    return bypass;
  }

 private:
  std::optional<Bypass> search(const HostAndPort& target) {
    if (target.unguarded.empty()) return std::nullopt;
    for (const Place guarded : target.guarded) {
      PathSet named;
      for (const RequestCondition& condition : conditions_[guarded]) {
        if (takes_method(condition, requests_.method)) add_paths(named, condition, PathPurpose::deny);
      }
      for (const Place other : target.unguarded) {
        budget_.spend(1 + conditions_[other].size());
        auto request = find_request(target, other, requests_.method, named, calls_);
        if (!request && !policy_.egress[other].upgrade.empty())
          request = find_request(target, other, "GET", named, websocket_calls_);
        if (request) return Bypass{other, guarded, *request};
      }
    }
    return std::nullopt;
  }

  // A sandbox chooses its query, so it can meet the conditions of the rule that it wants, and miss the
  // others'.
  std::optional<std::string> find_request(const HostAndPort& target, Place rule, std::string_view method,
                                          const PathSet& named, const PathSet& calls) {
    for (const RequestCondition& condition : conditions_[rule]) {
      if (!takes_method(condition, method)) continue;
      PathSet taken;
      add_paths(taken, condition, PathPurpose::allow);
      // Some origins take "post" for POST, and no egress rule that lists methods does.
      const std::string spelt = condition.methods.empty() ? to_lower(method) : std::string(method);
      for (const std::string& sent : std::set{std::string(method), spelt}) {
        if (const auto path =
                find_path({&taken, &named, &calls}, decided_before(target, rule, method, sent), budget_))
          return fmt::format("{} {} on {} port {}", sent, quote(*path), target.host, target.port);
      }
    }
    return std::nullopt;
  }

  PathSet decided_before(const HostAndPort& target, Place rule, std::string_view method,
                         std::string_view sent) {
    PathSet decided;
    decided.add("**//**", PathPurpose::allow);  // refused as ambiguous
    const auto add = [&](const Conditions& conditions, std::string_view name, PathPurpose purpose) {
      for (const RequestCondition& condition : conditions) {
        budget_.spend(1 + condition.paths.size());
        if (condition.query.empty() && takes_method(condition, name)) add_paths(decided, condition, purpose);
      }
    };
    for (const Place place : target.denials) {
      const Conditions& http = policy_.deny[place].http;
      add(http.empty() ? Conditions(1) : http, method, PathPurpose::deny);
    }
    for (const Place place : target.guarded) {
      if (place < rule) add(conditions_[place], sent, PathPurpose::allow);
    }
    return decided;
  }

  const Policy& policy_;
  const GuardedRequests& requests_;
  std::vector<Conditions> conditions_;
  PathSet calls_;
  PathSet websocket_calls_;
  SearchBudget budget_;
};

}  // namespace

void refuse_guard_bypass(const Policy& policy, const std::vector<YamlNode>& egress,
                         const GuardedRequests& requests) {
  const auto first = std::ranges::find_if(policy.egress, requests.is_guarded);
  if (first == policy.egress.end()) return;
  std::optional<Bypass> bypass;
  try {
    bypass = BypassSearch(policy, egress, requests).run();
  } catch (const Error& error) {
    egress[static_cast<std::size_t>(first - policy.egress.begin())].fail(
        "checking that no rule goes round {} takes {}: use fewer rules or wildcards for its hosts",
        requests.field, error.what());
  }
  if (!bypass) return;
  egress[bypass->unguarded].fail(
      "this rule has no {0}, and can take {1}, which {2} guards: narrow the methods or paths of one of them, "
      "or give this rule {0} too",
      requests.field, bypass->request, quote(policy.egress[bypass->guarded].name));
}

}  // namespace postern
