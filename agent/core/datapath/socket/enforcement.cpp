#include "agent/core/datapath/socket/enforcement.hpp"

#include <bpf/bpf.h>

#include <algorithm>
#include <chrono>
#include <cstring>

#include "agent/core/datapath/socket/kernel_flows.hpp"
#include "agent/core/datapath/socket/links.hpp"
#include "common/error.hpp"

namespace postern {
namespace {

// Sockets remember the generation that approved them, so no number may come twice in one boot.
std::uint64_t fresh_generation() {
  return static_cast<std::uint64_t>(std::chrono::steady_clock::now().time_since_epoch().count());
}

}  // namespace

Enforcement::Enforcement(const Programs& programs, const Cgroup& sandbox, const Cgroup& worker,
                         RuleKeys inherited)
    : programs_(programs), sandbox_(sandbox), worker_(worker), active_(std::move(inherited)) {}

std::vector<std::string> Enforcement::ensure() {
  const std::uint64_t id = sandbox_.id();
  const postern_counters zero{};
  if (::bpf_map_update_elem(programs_.maps().counters, &id, &zero, BPF_NOEXIST) != 0 && errno != EEXIST) {
    check(-1, "add a sandbox to the kernel's maps, which hold at most 8192");
  }
  const std::vector<std::string> pins = list_directory(link_directory(programs_, id));
  std::vector<std::string> repaired = attach(programs_, id, Side::sandbox, sandbox_, pins);
  std::vector<std::string> of_worker = attach(programs_, id, Side::worker, worker_, pins);
  if (record_ && write_record(worker_)) of_worker.emplace_back("the worker's record");
  // With no worker, nothing went unguarded: its cgroup may simply have been stopped and made again.
  if (!of_worker.empty() && worker_.populated()) std::ranges::move(of_worker, std::back_inserter(repaired));
  if (record_ && write_record(sandbox_)) repaired.emplace_back("the sandbox's record");
  return repaired;
}

Generation Enforcement::stage(std::span<const TableEntry> entries) const {
  Generation generation{fresh_generation()};
  generation.keys.reserve(entries.size());
  for (const TableEntry& entry : entries) {
    postern_rule_key key{.prefix_bits = std::uint32_t{POSTERN_RULE_KEY_BITS} + entry.range.bits,
                         .table = static_cast<std::uint8_t>(entry.table),
                         .is_v4 = entry.range.base.is_v4(),
                         .port = entry.port,
                         .sandbox = sandbox_.id(),
                         .generation = generation.number};
    std::memcpy(&key.address, entry.range.base.bytes.data(), sizeof key.address);
    postern_rule rule{.route = static_cast<std::uint8_t>(entry.route),
                      .reason = static_cast<std::uint8_t>(entry.reason)};
    entry.rule.copy(rule.name, sizeof rule.name - 1);
    if (::bpf_map_update_elem(programs_.maps().rules, &key, &rule, BPF_ANY) != 0) {
      const std::string cause = describe_errno(errno);
      discard(std::move(generation));
      throw Error("cannot add the policy's {} entries to the kernel's tables: {}", entries.size(), cause);
    }
    generation.keys.push_back(key);
  }
  return generation;
}

void Enforcement::discard(Generation generation) const {
  delete_rules(programs_, std::exchange(generation.keys, {}));
}

void Enforcement::activate(Generation generation, const Steering& steering, std::uint32_t events_per_second) {
  const WorkerPorts& ports = steering.ports;
  retire();
  record_ = postern_sandbox{.id = sandbox_.id(),
                            .generation = generation.number,
                            .tcp4_port = ports.tcp4,
                            .udp4_port = ports.udp4,
                            .tcp6_port = ports.tcp6,
                            .udp6_port = ports.udp6,
                            .event_interval_ns = 1'000'000'000 / events_per_second,
                            .patient = steering.patient};
  RuleKeys replaced = std::exchange(active_, std::move(generation.keys));
  write_record(sandbox_);
  write_record(worker_);
  retired_ = std::move(replaced);
}

void Enforcement::retire() {
  delete_rules(programs_, std::exchange(retired_, {}));
}

void Enforcement::forget() {
  retire();
  delete_rules(programs_, std::exchange(active_, {}));
}

// Returns whether the kernel had something else.
bool Enforcement::write_record(const Cgroup& cgroup) const {
  const std::uint64_t key = cgroup.id();
  postern_sandbox found{};
  if (::bpf_map_lookup_elem(programs_.maps().sandboxes, &key, &found) == 0 &&
      std::memcmp(&found, &*record_, sizeof found) == 0) {
    return false;
  }
  check(::bpf_map_update_elem(programs_.maps().sandboxes, &key, &*record_, BPF_EXIST),
        "write the kernel's record for the cgroup {}", cgroup.path().native());
  return true;
}

void Enforcement::mark_listener(int socket) const {
  const postern_socket record{.sandbox = sandbox_.id(), .route = POSTERN_ROUTE_LISTENER};
  check(::bpf_map_update_elem(programs_.maps().sockets, &socket, &record, BPF_ANY),
        "mark a worker's listener");
}

std::optional<postern_socket> Enforcement::record_of(int socket) const {
  postern_socket record{};
  if (::bpf_map_lookup_elem(programs_.maps().sockets, &socket, &record) != 0) return std::nullopt;
  return record.sandbox == sandbox_.id() ? std::optional(record) : std::nullopt;
}

bool Enforcement::is_listener(int socket) const {
  const auto record = record_of(socket);
  return record && record->route == POSTERN_ROUTE_LISTENER;
}

std::uint64_t Enforcement::stale_before() const {
  return record_ && record_->generation != 0 ? record_->generation : fresh_generation();
}

KernelCounters Enforcement::counters() const {
  return kernel_counters(programs_, sandbox_.id());
}

KernelCounters kernel_counters(const Programs& programs, std::uint64_t sandbox) {
  postern_counters counted{};
  ::bpf_map_lookup_elem(programs.maps().counters, &sandbox, &counted);
  return {counted.verdicts[0], counted.verdicts[1], counted.events_dropped};
}

std::map<std::uint64_t, RuleKeys> installed_rules(const Programs& programs) {
  std::map<std::uint64_t, RuleKeys> found;
  postern_rule_key next{};
  const postern_rule_key* previous = nullptr;
  while (::bpf_map_get_next_key(programs.maps().rules, previous, &next) == 0) {
    previous = &found[next.sandbox].emplace_back(next);
  }
  if (errno != ENOENT) check(-1, "list the kernel's tables");
  return found;
}

void delete_rules(const Programs& programs, const RuleKeys& keys) {
  // Widest first: taking a narrow denial out of a wide approval would allow it for a moment.
  RuleKeys sorted = keys;
  std::ranges::sort(sorted, {}, &postern_rule_key::prefix_bits);
  for (const postern_rule_key& key : sorted) ::bpf_map_delete_elem(programs.maps().rules, &key);
}

void close_record(const Programs& programs, std::uint64_t sandbox) {
  const postern_sandbox closed{};
  if (::bpf_map_update_elem(programs.maps().sandboxes, &sandbox, &closed, BPF_EXIST) != 0 &&
      errno != ENOENT) {
    check(-1, "close sandbox {}", sandbox);
  }
}

void release(const Programs& programs, std::uint64_t sandbox) {
  // The storage outlives the links, and must not let a later enrolment start open.
  close_record(programs, sandbox);
  detach(programs, sandbox);
  delete_flows(programs.maps().flows, programs.maps().counters, sandbox);
  ::bpf_map_delete_elem(programs.maps().counters, &sandbox);
}

}  // namespace postern
