// Setting a node up, and taking over from an earlier agent.
#include <spdlog/spdlog.h>

#include <algorithm>

#include "agent/manager/lifecycle/node.hpp"

namespace postern {
namespace {

// All runs share one journal, so that each can finish what a killed one left.
constexpr const char* kRunLeasesDirectory = "/run/postern-leases";

}  // namespace

std::vector<Node::Inheritance> Node::read_inheritance(const NodeSettings& settings) {
  std::vector<Inheritance> found;
  try {
    for (const std::string& name : list_directory(sandbox_directory(settings, 0).parent_path())) {
      const std::uint64_t id = std::strtoull(name.c_str(), nullptr, 10);
      found.push_back({id, load_record(sandbox_directory(settings, id))});
    }
  } catch (const Error& error) {
    throw Error("{}: run the version of postern that wrote it. Enforcement is unchanged", error.what());
  }
  return found;
}

Node::Node(EventLoop& loop, NodeSettings settings, CoreLink& core, AuditLog& audit, Compiler compiler)
    : settings_(std::move(settings)),
      given_local_addresses_(settings_.local_addresses),
      inheritance_(read_inheritance(settings_)),
      core_(core),
      facts_(core.ask<&core::Kernel::open>()),
      events_(loop, std::move(facts_.events),
              [this](std::uint64_t id, const FlowEvent& event) { record_kernel_event(id, event); }),
      public_roots_(core.ask<&core::Files::public_roots>()),
      compiler_(std::move(compiler)),
      ledger_(loop, core, settings_.is_run ? kRunLeasesDirectory : private_directory(settings_), audit,
              settings_.proxy.parent.value_or(ParentProxy{}).resolves, turns_.changed()),
      facilities_{loop, settings_, core, facts_, events_, audit, public_roots_, ledger_, compiler_, turns_},
      check_timer_(loop) {
  audit.continue_sequence(settings_.state_directory / kSequenceFile);
  audit.keep_runs(runs_directory(settings_));
  recall_cluster_ranges();
  adopt_all();
  schedule_check();
}

void Node::end_inherited(const Record& record) {
  Journal journal(facilities_.loop, facilities_.audit, sandbox_directory(settings_, record.id));
  journal.identify(subject_of(record));
  journal.collect_all();
  for (const auto& [id, flows] : core_.ask<&core::Kernel::direct_flows>(std::vector{record.id}))
    journal.account_for_traffic(flows);
  journal.account_for_drops(core_.ask<&core::Kernel::counters>(record.id).events_dropped);
  journal.note({.action = "end", .detail = "it ended while no agent ran"});
  note_departure(record);
  erase_sandbox(facilities_, record.id, record.settings.name);
}

void Node::adopt_all() {
  const auto is_attached = [this](std::uint64_t id) { return core_.ask<&core::Kernel::is_attached>(id); };
  for (auto& [id, record] : std::exchange(inheritance_, {})) {
    if (!record) {
      // The agent died before the first commit, when nothing is attached yet.
      if (!is_attached(id)) erase_sandbox(facilities_, id, std::nullopt);
      continue;
    }
    const auto cgroup = core_.ask<&core::Workloads::find>(*record->settings.cgroup);
    if (cgroup && cgroup->id == id && record->phase != Phase::gone) {
      sandboxes_[id] = std::make_shared<Sandbox>(facilities_, CgroupRef(core_, *cgroup), std::move(*record));
    } else if (record->phase == Phase::gone || !is_attached(id)) {
      end_inherited(*record);
    }
  }
  // A cgroup that still has links is never opened up for want of a record.
  strays_ = core_.ask<&core::Kernel::close_unclaimed>();
  collect();
  for (const auto& [id, sandbox] : sandboxes_) {
    try {
      sandbox->adopt();
    } catch (const Error& error) {
      spdlog::warn("sandbox {}: {}", sandbox->name(), error.what());
    }
  }
  check_all();
}

}  // namespace postern
