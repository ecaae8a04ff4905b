#include "common/policy/loader/host_overlaps.hpp"

#include <algorithm>
#include <set>

namespace postern {
namespace {

HostIndex index_hosts(const auto& entries) {
  HostIndex index;
  for (Place place = 0; place < entries.size(); ++place) {
    for (const std::string& host : entries[place].hosts) index.add(host, place);
  }
  return index;
}

}  // namespace

// Two host patterns share a name only if one holds all of the other, so every overlap is one of the patterns.
void find_host_overlap(const Policy& policy, SearchBudget& budget,
                       const std::function<bool(const HostOverlap&)>& visit) {
  const HostIndex rules = index_hosts(policy.egress);
  const HostIndex denials = index_hosts(policy.deny);
  std::set<std::pair<std::string_view, std::uint16_t>> seen;
  for (const EgressRule& rule : policy.egress) {
    for (const std::string& host : rule.hosts) {
      for (const std::uint16_t port : rule.ports) {
        const auto holders = [&](const HostIndex& index, const auto& entries) {
          std::set<Place> found;
          index.first(host, [&](Place place) {
            budget.spend(1);
            const std::vector<std::uint16_t>& ports = entries[place].ports;
            if (ports.empty() || std::ranges::binary_search(ports, port)) found.insert(place);
            return false;
          });
          return std::vector(found.begin(), found.end());
        };
        if (seen.emplace(host, port).second &&
            visit({host, port, holders(rules, policy.egress), holders(denials, policy.deny)}))
          return;
      }
    }
  }
}

std::vector<RequestCondition> known_conditions(const EgressRule& rule, const YamlNode& node) {
  std::vector<RequestCondition> known(rule.takes_every_request() ? 1 : 0);
  for (std::size_t i = 0; const YamlNode& entry : node.items_of("http")) {
    const RequestCondition& condition = rule.http[i++];
    if (condition.methods.empty() != entry.find("methods").has_value() &&
        condition.paths.empty() != entry.find("paths").has_value())
      known.push_back(condition);
  }
  return known;
}

void add_paths(PathSet& set, const RequestCondition& condition, PathPattern::Purpose purpose) {
  if (condition.paths.empty()) set.add("**", PathPattern::Purpose::allow);
  for (const std::string& path : condition.paths) set.add(path, purpose);
}

}  // namespace postern
