#include "agent/core/datapath/socket/socket_enforcement.hpp"

#include <bpf/bpf.h>

#include <algorithm>
#include <chrono>
#include <cstring>

#include "agent/core/datapath/socket/links.hpp"
#include "common/error.hpp"

namespace postern {
namespace {

// Sockets remember the generation that approved them, so no number may come twice in one boot.
std::uint64_t fresh_generation() {
  return static_cast<std::uint64_t>(std::chrono::steady_clock::now().time_since_epoch().count());
}

}  // namespace

SocketEnforcement::SocketEnforcement(const Programs& programs, TableShares& shares, const Cgroup& sandbox,
                                     const Cgroup& worker, RuleKeys inherited)
    : programs_(programs),
      shares_(shares),
      sandbox_(sandbox),
      worker_(worker),
      active_(std::move(inherited)) {
  shares_.hold(sandbox_.id(), active_.size());
}

std::vector<std::string> SocketEnforcement::ensure() {
  const std::uint64_t id = sandbox_.id();
  const postern_counters zero{};
  if (::bpf_map_update_elem(programs_.maps().counters, &id, &zero, BPF_NOEXIST) != 0 && errno != EEXIST) {
    check(-1, "add a sandbox to the kernel's maps, which hold at most 8192");
  }
  const std::vector<std::string> pins = list_directory(link_directory(programs_, id));
  std::vector<std::string> repaired = attach(programs_, id, Side::sandbox, sandbox_, pins);
  std::vector<std::string> of_worker = attach(programs_, id, Side::worker, worker_, pins);
  if (record_ && write_record(Side::worker)) of_worker.emplace_back("the worker's record");
  // With no worker, nothing went unguarded: its cgroup may simply have been stopped and made again.
  if (!of_worker.empty() && worker_.populated()) std::ranges::move(of_worker, std::back_inserter(repaired));
  if (record_ && write_record(Side::sandbox)) repaired.emplace_back("the sandbox's record");
  return repaired;
}

void SocketEnforcement::stage(const std::vector<TableEntry>& entries, bool is_new) {
  discard();
  if (is_new) shares_.require_room(sandbox_.id(), entries.size());
  staged_.number = fresh_generation();
  staged_.keys.reserve(entries.size());
  for (const TableEntry& entry : entries) {
    postern_rule_key key{.prefix_bits = std::uint32_t{POSTERN_RULE_KEY_BITS} + entry.range.bits,
                         .table = entry.table,
                         .is_v4 = entry.range.base.is_v4(),
                         .port = entry.port,
                         .sandbox = sandbox_.id(),
                         .generation = staged_.number};
    std::memcpy(&key.address, entry.range.base.bytes.data(), sizeof key.address);
    postern_rule rule{.route = entry.route, .reason = entry.reason};
    entry.rule.copy(rule.name, sizeof rule.name - 1);
    if (::bpf_map_update_elem(programs_.maps().rules, &key, &rule, BPF_ANY) != 0) {
      const std::string cause = describe_errno(errno);
      discard();
      throw Error("cannot add the policy's {} entries to the kernel's tables: {}", entries.size(), cause);
    }
    staged_.keys.push_back(key);
  }
}

void SocketEnforcement::discard() {
  delete_rules(programs_, std::exchange(staged_, {}).keys);
}

void SocketEnforcement::deny_all(std::uint32_t events_per_second) {
  discard();
  activate({}, events_per_second);
}

// One write switches the sandbox's generation.
void SocketEnforcement::activate(const Steering& steering, std::uint32_t events_per_second) {
  Generation generation = std::exchange(staged_, {});
  retire();
  shares_.hold(sandbox_.id(), generation.keys.size());
  record_ = postern_sandbox{.id = sandbox_.id(),
                            .generation = generation.number,
                            .tcp4_port = port_of(steering, 0),
                            .udp4_port = port_of(steering, 1),
                            .tcp6_port = port_of(steering, 2),
                            .udp6_port = port_of(steering, 3),
                            .event_interval_ns = 1'000'000'000 / std::max(events_per_second, 1U),
                            .patient = steering.awaited_port != 0};
  RuleKeys replaced = std::exchange(active_, std::move(generation.keys));
  write_record(Side::sandbox);
  write_record(Side::worker);
  retired_ = std::move(replaced);
}

void SocketEnforcement::retire() {
  delete_rules(programs_, std::exchange(retired_, {}));
}

void SocketEnforcement::forget() {
  retire();
  delete_rules(programs_, std::exchange(active_, {}));
}

// Returns whether the kernel had something else.
bool SocketEnforcement::write_record(Side side) const {
  const Cgroup& cgroup = side == Side::worker ? worker_ : sandbox_;
  const postern_sandbox record = record_for(side);
  const std::uint64_t key = cgroup.id();
  postern_sandbox found{};
  if (::bpf_map_lookup_elem(programs_.maps().sandboxes, &key, &found) == 0 &&
      std::memcmp(&found, &record, sizeof found) == 0) {
    return false;
  }
  check(::bpf_map_update_elem(programs_.maps().sandboxes, &key, &record, BPF_EXIST),
        "write the kernel's record for the cgroup {}", cgroup.path().native());
  return true;
}

void SocketEnforcement::mark_listener(int socket) const {
  const postern_socket record{.sandbox = sandbox_.id(), .route = POSTERN_ROUTE_LISTENER};
  check(::bpf_map_update_elem(programs_.maps().sockets, &socket, &record, BPF_ANY),
        "mark a worker's listener");
}

bool SocketEnforcement::is_listener(int socket) const {
  postern_socket record{};
  return ::bpf_map_lookup_elem(programs_.maps().sockets, &socket, &record) == 0 &&
         record.sandbox == sandbox_.id() && record.route == POSTERN_ROUTE_LISTENER;
}

std::optional<SocketSearch> SocketEnforcement::search_sockets(bool finds_stale) const {
  if (!finds_stale) return SocketSearch(programs_, sandbox_.id());
  const std::uint64_t present = record_ ? record_->generation : 0;
  return SocketSearch(programs_, sandbox_.id(), present != 0 ? present : fresh_generation(), present);
}

void delete_rules(const Programs& programs, const RuleKeys& keys) {
  // Widest first: taking a narrow denial out of a wide approval would allow it for a moment.
  RuleKeys sorted = keys;
  std::ranges::sort(sorted, {}, &postern_rule_key::prefix_bits);
  for (const postern_rule_key& key : sorted) ::bpf_map_delete_elem(programs.maps().rules, &key);
}

}  // namespace postern
