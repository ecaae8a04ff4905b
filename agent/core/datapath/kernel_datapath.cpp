#include "agent/core/datapath/kernel_datapath.hpp"

#include <bpf/bpf.h>

#include <set>

#include "agent/core/datapath/packet/packet_enforcement.hpp"
#include "agent/core/datapath/socket/links.hpp"
#include "common/error.hpp"
#include "common/host/child.hpp"
#include "common/host/mounts.hpp"

namespace postern {
namespace {

std::map<std::uint64_t, RuleKeys> installed_rules(const Programs& programs) {
  std::map<std::uint64_t, RuleKeys> found;
  postern_rule_key next{};
  const postern_rule_key* previous = nullptr;
  while (::bpf_map_get_next_key(programs.maps().rules, previous, &next) == 0)
    previous = &found[next.sandbox].emplace_back(next);
  if (errno != ENOENT) check(-1, "list the kernel's tables");
  return found;
}

class KernelDatapath final : public Datapath {
 public:
  KernelDatapath(const CoreSettings& settings, const Cgroup& workers)
      : settings_(settings),
        programs_(settings.pin_directory, workers, settings.event_bytes),
        shares_(settings.shared_table_entries),
        inherited_(installed_rules(programs_)) {
    for (const std::uint64_t sandbox : linked_sandboxes(programs_)) unclaimed_.insert(sandbox);
  }

  std::unique_ptr<Enforcement> enforce(const Cgroup& sandbox, const Cgroup& worker,
                                       std::optional<Stack> stack) override {
    unclaimed_.erase(sandbox.id());
    auto rules = inherited_.extract(sandbox.id());
    SocketEnforcement sockets(programs_, shares_, sandbox, worker,
                              rules ? std::move(rules.mapped()) : RuleKeys());
    if (stack) return std::make_unique<PacketEnforcement>(std::move(sockets), settings_, *stack);
    return std::make_unique<SocketEnforcement>(std::move(sockets));
  }

  std::vector<std::uint64_t> close_unclaimed() override {
    for (const std::uint64_t sandbox : unclaimed_) close_record(sandbox);
    for (const auto& [sandbox, keys] : std::exchange(inherited_, {})) delete_rules(programs_, keys);
    return {unclaimed_.begin(), unclaimed_.end()};
  }

  bool is_attached(std::uint64_t sandbox) const override { return still_attached(programs_, sandbox); }

  void release(std::uint64_t sandbox) override {
    // The storage outlives the links, and must not let a later enrolment start open.
    close_record(sandbox);
    detach(programs_, sandbox);
    delete_flows(programs_.maps().flows, programs_.maps().counters, sandbox);
    ::bpf_map_delete_elem(programs_.maps().counters, &sandbox);
    shares_.hold(sandbox, 0);
    unclaimed_.erase(sandbox);
  }

  bool repair() override { return programs_.restore_pins(); }
  bool has_family_guard() const override { return programs_.has_family_guard(); }

  KernelCounters counters(std::uint64_t sandbox) const override {
    postern_counters counted{};
    ::bpf_map_lookup_elem(programs_.maps().counters, &sandbox, &counted);
    return {counted.verdicts[0], counted.verdicts[1], counted.events_dropped};
  }

  KernelFlows direct_flows(const std::vector<std::uint64_t>& sandboxes) const override {
    const Maps& maps = programs_.maps();
    std::optional<KernelFlows> all;
    KernelFlows found;
    for (const std::uint64_t sandbox : sandboxes) {
      if (!has_direct_flows(maps.counters, sandbox)) continue;
      if (!all) all = read_flows(maps.flows, sandboxes.size() == 1 ? sandbox : 0);
      add_folded_flows(maps.counters, sandbox, found[sandbox] = std::move((*all)[sandbox]));
    }
    return found;
  }

  EventRing events() const override { return {duplicate(programs_.maps().events), programs_.event_bytes()}; }

 private:
  // Denies everything.
  void close_record(std::uint64_t sandbox) const {
    HeldDevice(settings_, sandbox).unbind();
    const postern_sandbox closed{};
    if (::bpf_map_update_elem(programs_.maps().sandboxes, &sandbox, &closed, BPF_EXIST) != 0 &&
        errno != ENOENT)
      check(-1, "close sandbox {}", sandbox);
  }

  const CoreSettings& settings_;
  Programs programs_;
  TableShares shares_;
  std::map<std::uint64_t, RuleKeys> inherited_;
  std::set<std::uint64_t> unclaimed_;
};

}  // namespace

std::unique_ptr<Datapath> open_kernel_datapath(const CoreSettings& settings, const Cgroup& workers) {
  ensure_on(settings.pin_directory, FileSystem::bpf);
  return std::make_unique<KernelDatapath>(settings, workers);
}

}  // namespace postern
