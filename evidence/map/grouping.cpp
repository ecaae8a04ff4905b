#include "evidence/map/grouping.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>

#include "agent/manager/audit/tally.hpp"
#include "evidence/map/names.hpp"

namespace postern::map {
namespace {

constexpr std::size_t kFewEnough = 20;  // to need no groups
constexpr std::size_t kMaxRows = 28;
constexpr std::size_t kMaxDeniedRows = 12;
constexpr std::size_t kMaxCallerRows = 6;
constexpr std::size_t kMaxTopDenials = 5;

// Each sandbox gives its busiest candidate one vote, the next a half, and so on. So however many names one of
// them invents, and however often, its neighbours' come first.
class Election {
 public:
  void add(std::size_t sandbox, std::size_t candidate, std::uint64_t count) {
    add_up(ballots_[sandbox][candidate], count);
  }

  // Best first.
  std::vector<std::size_t> winners(std::size_t most, double fewest_votes = 0) const {
    std::map<std::size_t, std::pair<double, std::uint64_t>> scores;
    for (const auto& [sandbox, ballot] : ballots_) {
      std::vector<std::pair<std::size_t, std::uint64_t>> ranked(ballot.begin(), ballot.end());
      std::ranges::sort(ranked, std::greater{}, [](const auto& entry) { return entry.second; });
      double rank = 0;
      for (const auto& [candidate, count] : ranked) {
        scores[candidate].first += 1 / ++rank;
        add_up(scores[candidate].second, count);
      }
    }
    std::vector<std::size_t> order;
    for (const auto& [candidate, score] : scores) {
      if (score.first >= fewest_votes) order.push_back(candidate);
    }
    std::ranges::sort(order, std::greater{}, [&](std::size_t candidate) { return scores[candidate]; });
    order.resize(std::min(order.size(), most));
    return order;
  }

 private:
  std::map<std::size_t, std::map<std::size_t, std::uint64_t>> ballots_;
};

// A group that is not `kept` joins the one that `rest_of` names. These go last.
std::vector<Group> gather_rest(std::vector<Group> groups, const std::vector<bool>& kept,
                               const std::function<std::string(std::size_t)>& rest_of) {
  std::vector<Group> rows;
  std::map<std::string, std::vector<std::size_t>> rests;
  for (std::size_t at = 0; at < groups.size(); ++at) {
    if (kept[at]) {
      rows.push_back(std::move(groups[at]));
    } else {
      std::ranges::copy(groups[at].members, std::back_inserter(rests[rest_of(at)]));
    }
  }
  for (auto& [label, members] : rests) rows.push_back({label, std::move(members), true});
  return rows;
}

std::string group_label(const SandboxNode& sandbox, GroupBy by) {
  const auto titled = [](const std::string& kind, const std::string& name) {
    return name.empty() ? "(no " + kind + ")" : kind + " " + name;
  };
  if (by == GroupBy::namespace_name) return titled("namespace", sandbox.namespace_name);
  if (sandbox.folded) return "(folded) later sandboxes";
  if (by == GroupBy::policy) return titled("policy", sandbox.policy);
  if (by == GroupBy::node) return titled("node", sandbox.node);
  return (sandbox.namespace_name.empty() ? "" : sandbox.namespace_name + "/") +
         std::string(stem_of(sandbox.name)) + "*";
}

std::vector<Group> sandboxes_by(const FlowMap& map, GroupBy by) {
  std::vector<Group> groups;
  std::map<std::string, std::vector<std::size_t>> members;
  for (std::size_t at = 0; at < map.sandboxes.size(); ++at) {
    if (by == GroupBy::none) {
      groups.push_back({map.sandboxes[at].label, {at}});
    } else {
      members[group_label(map.sandboxes[at], by)].push_back(at);
    }
  }
  for (auto& [label, list] : members) groups.push_back({label, std::move(list)});
  return groups;
}

// The first way that gives several rows and not too many; else the one that gives fewest.
GroupBy best_grouping(const FlowMap& map) {
  if (map.sandboxes.size() <= kFewEnough) return GroupBy::none;
  std::pair best(map.sandboxes.size() + 1, GroupBy::name);
  for (const GroupBy by : {GroupBy::name, GroupBy::namespace_name, GroupBy::policy}) {
    const std::size_t rows = sandboxes_by(map, by).size();
    if (rows <= kMaxRows && (rows > 1 || by == GroupBy::name)) return by;
    best = std::min(best, {rows, by});
  }
  return best.second;
}

std::vector<Group> group_sandboxes(const FlowMap& map, GroupBy by) {
  std::vector<Group> groups = sandboxes_by(map, by == GroupBy::automatic ? best_grouping(map) : by);
  if (by == GroupBy::none || groups.size() <= kMaxRows) return groups;
  const auto places = group_of_each(groups, map.sandboxes.size());
  std::vector<std::pair<std::uint64_t, std::uint64_t>> weights(groups.size());
  for (const Edge& edge : map.edges) {
    auto& [denied, sent] = weights[places[edge.sandbox]];
    if (edge.outcome != Outcome::allow) add_up(denied, edge.traffic.volume().count);
    add_up(sent, edge.traffic.volume().bytes_out);
  }
  std::vector<std::size_t> order(groups.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater{}, [&](std::size_t at) { return weights[at]; });
  std::vector<bool> kept(groups.size());
  for (std::size_t rank = 0; rank + 1 < kMaxRows; ++rank) kept[order[rank]] = true;
  return gather_rest(std::move(groups), kept, [](std::size_t) { return "Other sandboxes"; });
}

std::vector<Group> peers_by_family(const FlowMap& map) {
  const bool few = std::max(map.peers.size(), map.sandboxes.size()) <= kFewEnough;
  std::map<std::tuple<bool, std::string, std::size_t>, std::vector<std::size_t>> members;
  for (std::size_t at = 0; at < map.peers.size(); ++at) {
    members[{map.peers[at].inbound, map.peers[at].family, few ? at : 0}].push_back(at);
  }
  std::vector<Group> groups;
  groups.reserve(members.size());
  for (auto& [key, list] : members) groups.push_back({std::get<1>(key), std::move(list)});
  return groups;
}

std::vector<Group> group_peers(const FlowMap& map) {
  std::vector<Group> groups = peers_by_family(map);
  if (groups.size() <= kMaxRows) return groups;
  const auto places = group_of_each(groups, map.peers.size());
  Election callers, denied, credited, reached;
  std::vector<bool> was_reached(groups.size()), kept(groups.size());
  for (const Edge& edge : map.edges) {
    const std::size_t place = places[edge.peer];
    const Volume volume = edge.traffic.volume();
    if (map.peers[edge.peer].inbound) {
      callers.add(edge.sandbox, place, volume.count);
      continue;
    }
    if (edge.outcome != Outcome::allow) denied.add(edge.sandbox, place, volume.count);
    if (edge.outcome == Outcome::deny) continue;
    was_reached[place] = true;
    reached.add(edge.sandbox, place, volume.bytes_out);
    for (const auto& [name, count] : edge.traffic.credentials()) credited.add(edge.sandbox, place, count);
  }
  std::size_t rows = 0;
  for (const auto& winners : {callers.winners(kMaxCallerRows), denied.winners(kMaxDeniedRows, 1.0 / 6),
                              credited.winners(kMaxRows / 4), reached.winners(kMaxRows)}) {
    for (const std::size_t place : winners) {
      if (kept[place] || rows == kMaxRows) continue;
      kept[place] = true;
      ++rows;
    }
  }
  return gather_rest(groups, kept, [&](std::size_t at) {
    if (map.peers[groups[at].members[0]].inbound) return "Other callers";
    return was_reached[at] ? "Other destinations" : "Other denied destinations";
  });
}

void rank_denials(FlowMap& map) {
  std::vector<Denial> denials;
  std::map<std::tuple<std::size_t, Outcome, std::string_view>, std::size_t> places;
  Election election;
  for (const Edge& edge : map.edges) {
    if (edge.outcome == Outcome::allow) continue;
    for (const auto& [reason, count] : edge.traffic.reasons()) {
      const auto [place, added] = places.try_emplace({edge.peer, edge.outcome, reason}, denials.size());
      if (added) denials.push_back({edge.peer, edge.outcome, std::string(reason)});
      add_up(denials[place->second].count, count);
      denials[place->second].sandboxes.push_back(edge.sandbox);
      election.add(edge.sandbox, place->second, count);
    }
  }
  map.top_denials.clear();
  for (const std::size_t at : election.winners(kMaxTopDenials))
    map.top_denials.push_back(std::move(denials[at]));
  std::ranges::sort(map.top_denials, std::greater{},
                    [](const Denial& denial) { return std::pair(denial.outcome, denial.count); });
  map.other_denials = denials.size() - map.top_denials.size();
}

}  // namespace

std::vector<std::size_t> group_of_each(const std::vector<Group>& groups, std::size_t members) {
  std::vector<std::size_t> places(members);
  for (std::size_t at = 0; at < groups.size(); ++at) {
    for (const std::size_t member : groups[at].members) places[member] = at;
  }
  return places;
}

void group(FlowMap& map, GroupBy by) {
  map.sandbox_groups = group_sandboxes(map, by);
  map.peer_groups = group_peers(map);
  rank_denials(map);
}

}  // namespace postern::map
