#include "common/policy/loader/guard_bypass.hpp"

#include <algorithm>
#include <set>

#include "common/error.hpp"
#include "common/policy/loader/path_search.hpp"
#include "common/policy/loader/values.hpp"
#include "common/policy/rule_index.hpp"
#include "common/words.hpp"

namespace postern {
namespace {

using Conditions = std::vector<RequestCondition>;
using PathPurpose = PathPattern::Purpose;

// One entry for each way of meeting the rule's `http`. While a parameter has no value, the list that uses it
// may be empty, which must not be read as "any".
Conditions known_conditions(const EgressRule& rule, const YamlNode& node) {
  if (rule.http.empty()) return node.find("git") ? Conditions() : Conditions(1);
  Conditions known;
  for (std::size_t i = 0; const YamlNode& entry : node.items_of("http")) {
    const RequestCondition& condition = rule.http[i++];
    if (condition.methods.empty() != entry.find("methods").has_value() &&
        condition.paths.empty() != entry.find("paths").has_value())
      known.push_back(condition);
  }
  return known;
}

bool takes_method(const RequestCondition& condition, std::string_view method) {
  return condition.methods.empty() || std::ranges::find(condition.methods, method) != condition.methods.end();
}

void add_paths(PathSet& set, const RequestCondition& condition, PathPurpose purpose) {
  if (condition.paths.empty()) set.add("**", PathPurpose::allow);
  for (const std::string& path : condition.paths) set.add(path, purpose);
}

// One host pattern and port, and the entries that hold all of it, in order.
struct HostAndPort {
  std::string_view host;
  std::uint16_t port;
  std::vector<Place> guarded;
  std::vector<Place> unguarded;
  std::vector<Place> denials;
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
    for (Place place = 0; const EgressRule& rule : policy.egress) {
      conditions_.push_back(known_conditions(rule, egress[place]));
      for (const std::string& host : rule.hosts) rules_.add(host, place);
      ++place;
    }
    for (Place place = 0; place < policy.deny.size(); ++place) {
      for (const std::string& host : policy.deny[place].hosts) denials_.add(host, place);
    }
    for (const std::string& path : requests.paths) calls_.add(path, PathPurpose::deny);
    for (const std::string& path : requests.websocket_paths) websocket_calls_.add(path, PathPurpose::deny);
  }

  // Two host patterns share a name only if one holds all of the other, so every overlap is one of the
  // patterns.
  std::optional<Bypass> run() {
    std::set<std::pair<std::string_view, std::uint16_t>> seen;
    for (const EgressRule& rule : policy_.egress) {
      for (const std::string& host : rule.hosts) {
        for (const std::uint16_t port : rule.ports) {
          if (!seen.emplace(host, port).second) continue;
          HostAndPort target{
              .host = host, .port = port, .denials = holders(denials_, policy_.deny, host, port)};
          for (const Place place : holders(rules_, policy_.egress, host, port))
            (requests_.is_guarded(policy_.egress[place]) ? target.guarded : target.unguarded)
                .push_back(place);
          if (auto bypass = search(target)) return bypass;
        }
      }
    }
    return std::nullopt;
  }

 private:
  std::vector<Place> holders(const HostIndex& index, const auto& entries, std::string_view host,
                             std::uint16_t port) {
    std::set<Place> found;
    index.first(host, [&](Place place) {
      budget_.spend(1);
      const std::vector<std::uint16_t>& ports = entries[place].ports;
      if (ports.empty() || std::ranges::binary_search(ports, port)) found.insert(place);
      return false;
    });
    return {found.begin(), found.end()};
  }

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
  HostIndex rules_;
  HostIndex denials_;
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
