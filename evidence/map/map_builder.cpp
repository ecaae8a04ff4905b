#include "evidence/map/map_builder.hpp"

#include <algorithm>
#include <tuple>

#include "agent/manager/audit/tally.hpp"
#include "evidence/map/names.hpp"

namespace postern::map {
namespace {

constexpr std::size_t kMaxKeyLength = 600;
constexpr std::size_t kMaxFoldedNamespaces = 100;

}  // namespace

void MapBuilder::add(const AuditRecord& record) {
  ++totals_.records;
  totals_.span.add(record.time);
  if (!record.is_flow()) {
    note_loss(record);
    if (record.sandbox_id != 0) entry_for(record);
    return;
  }
  Entry& entry = entry_for(record);
  const auto* const verdict = std::ranges::find(kVerdictNames, record.verdict);
  if (verdict == kVerdictNames.end()) {
    ++totals_.unknown_verdicts;
    return;
  }
  if (record.is_answered_lookup()) {
    add_up(totals_.lookups, record.occurrences());
    return;
  }
  const auto outcome = static_cast<std::size_t>(verdict - kVerdictNames.begin());
  totals_.by_outcome[outcome].add(Volume::of(record));
  if (record.has_failed()) totals_.failed.add(Volume::of(record));
  edges_ -= entry.edges.size();
  parts_ -= entry.edges.parts();
  sample_bytes_ -= entry.edges.sample_bytes();
  entry.edges.add(record, static_cast<Outcome>(outcome), share_);
  edges_ += entry.edges.size();
  parts_ += entry.edges.parts();
  sample_bytes_ += entry.edges.sample_bytes();
  make_room();
}

void MapBuilder::note_loss(const AuditRecord& record) {
  if (record.action == "events-dropped") add_up(totals_.events_dropped, record.occurrences());
  if (record.action == "events-damaged") ++totals_.events_damaged;
  if (record.action == "records-lost") add_up(totals_.records_lost, record.occurrences());
}

MapBuilder::Entry& MapBuilder::entry_for(const AuditRecord& record) {
  std::string key = record.sandbox_key();
  if (key.size() > kMaxKeyLength) key = std::to_string(std::hash<std::string>{}(key));
  auto known = by_key_.find(key);
  if (known == by_key_.end()) {
    if (by_key_.size() >= limits_.sandboxes) return folded_entry_for(record);
    Entry& added = entries_.emplace_back();
    added.node = {.label = shown(record.sandbox_label(), kMaxNameLength),
                  .name = shown(record.sandbox, kMaxNameLength),
                  .namespace_name = shown(record.namespace_name, kMaxNameLength),
                  .node = shown(record.node, kMaxNameLength),
                  .boot_id = shown(record.boot_id, kMaxWordLength),
                  .id = record.sandbox_id};
    known = by_key_.emplace(std::move(key), &added).first;
  }
  Entry& entry = *known->second;
  // A warm sandbox gets its policy and its run later.
  if (entry.node.run_id.empty()) entry.node.run_id = shown(record.run_id, kMaxNameLength);
  if (!record.policy.empty() && record.time >= entry.policy_time) {
    if (record.policy != entry.node.policy) entry.node.policy = shown(record.policy, kMaxNameLength);
    entry.policy_time = record.time.substr(0, 32);
  }
  return entry;
}

MapBuilder::Entry& MapBuilder::folded_entry_for(const AuditRecord& record) {
  std::string space = shown(record.namespace_name, kMaxNameLength);
  if (folded_by_namespace_.size() >= kMaxFoldedNamespaces && !folded_by_namespace_.contains(space))
    space.clear();
  Entry*& entry = folded_by_namespace_[space];
  if (entry == nullptr) {
    entry = &entries_.emplace_back();
    entry->node = {.label = "(folded) later sandboxes" + (space.empty() ? "" : " in " + space),
                   .namespace_name = space,
                   .folded = true};
  }
  return *entry;
}

// False if nothing is over its limit, or can be lowered. Credentials and reasons are the last to be blurred.
bool MapBuilder::lower_share() {
  const auto lower = [](std::size_t& amount) { return std::exchange(amount, amount * 3 / 4) > 0; };
  PartLimits& parts = share_.parts;
  return (edges_ > limits_.edges && lower(share_.names)) ||
         (parts_ > limits_.parts &&
          ((parts.whole > 1 && lower(parts.whole)) || lower(share_.names) || lower(parts.folded))) ||
         (sample_bytes_ > limits_.sample_bytes && lower(share_.sample_bytes));
}

// A share shrinks by a quarter each time, so this does its work a few dozen times at most.
void MapBuilder::make_room() {
  while (lower_share()) {
    edges_ = parts_ = sample_bytes_ = 0;
    for (Entry& entry : entries_) {
      entry.edges.shrink_to(share_);
      edges_ += entry.edges.size();
      parts_ += entry.edges.parts();
      sample_bytes_ += entry.edges.sample_bytes();
    }
  }
}

FlowMap MapBuilder::finish() && {
  FlowMap map{.totals = totals_};
  map.totals.span = {shown(totals_.span.first, 32), shown(totals_.span.last, 32)};
  map.edges.reserve(edges_);
  std::vector<Entry*> order;
  order.reserve(entries_.size());
  for (Entry& entry : entries_) order.push_back(&entry);
  std::ranges::sort(order, {}, [](const Entry* entry) {
    return std::tie(entry->node.folded, entry->node.label, entry->node.node, entry->node.id);
  });
  std::map<std::tuple<bool, Fold, std::string>, std::size_t> peers;
  for (Entry* entry : order) {
    entry->edges.drain([&](Peer peer, Edge edge) {
      const auto [place, added] = peers.try_emplace({peer.inbound, peer.fold, peer.label}, map.peers.size());
      if (added) map.peers.push_back(std::move(peer));
      edge.sandbox = map.sandboxes.size();
      edge.peer = place->second;
      map.edges.push_back(std::move(edge));
    });
    map.sandboxes.push_back(std::move(entry->node));
  }
  return map;
}

}  // namespace postern::map
