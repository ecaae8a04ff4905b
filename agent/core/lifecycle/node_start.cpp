// Setting a node up, taking over from an earlier agent, and taking a node down.
#include <spdlog/spdlog.h>

#include <algorithm>

#include "agent/core/lifecycle/node.hpp"
#include "common/host/mounts.hpp"
#include "common/host/network_namespace.hpp"

namespace postern {
namespace {

// All runs share one journal, so that each can finish what a killed one left.
constexpr const char* kRunLeasesDirectory = "/run/postern-leases";

NodeSettings with_directories(NodeSettings settings) {
  ensure_on(private_directory(settings), FileSystem::tmpfs);
  return settings;
}

Cgroup make_worker_cgroup(const fs::path& path) {
  Cgroup cgroup = Cgroup::make(path);
  // This fails where the parent does not offer the controller; `status` and `doctor` say so.
  cgroup.write("cgroup.subtree_control", "+memory");
  return cgroup;
}

}  // namespace

void dismantle_node(const NodeSettings& settings) {
  Cgroup::destroy(settings.worker_cgroup);
  discard_directory(settings.pin_directory);
  discard_directory(private_directory(settings));
  remove_tree(settings.state_directory / "trust");
}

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

Node::Node(EventLoop& loop, NodeSettings settings, AuditLog& audit, Compiler compiler,
           const OpenDatapath& open_datapath)
    : settings_(with_directories(std::move(settings))),
      given_local_addresses_(settings_.local_addresses),
      inheritance_(read_inheritance(settings_)),
      worker_template_(loop, !settings_.is_run),
      worker_cgroup_(make_worker_cgroup(settings_.worker_cgroup)),
      datapath_(open_datapath(
          loop, settings_, worker_cgroup_,
          [this](std::uint64_t id, const FlowEvent& event) { record_kernel_event(id, event); })),
      network_namespace_(own_network_namespace()),
      public_roots_(public_roots()),
      compiler_(std::move(compiler)),
      ledger_(loop, settings_.is_run ? kRunLeasesDirectory : private_directory(settings_), audit,
              settings_.proxy.parent.value_or(ParentProxy{}).resolves, turns_.changed()),
      facilities_{loop,          settings_, *datapath_, worker_template_, audit,   network_namespace_,
                  public_roots_, ledger_,   compiler_,  turns_,           threads_},
      check_timer_(loop) {
  audit.continue_sequence(settings_.state_directory / "sequence");
  audit.keep_runs(runs_directory(settings_));
  recall_cluster_ranges();
  adopt_all();
  schedule_check();
}

void Node::adopt_all() {
  for (auto& [id, record] : std::exchange(inheritance_, {})) {
    if (!record) {
      // The agent died before the first commit, when nothing is attached yet.
      if (!datapath_->is_attached(id)) erase_sandbox(facilities_, id, std::nullopt);
      continue;
    }
    std::optional<Cgroup> cgroup = Cgroup::try_open(*record->settings.cgroup);
    if (cgroup && cgroup->id() == id && record->phase != Phase::gone) {
      sandboxes_[id] = std::make_shared<Sandbox>(facilities_, std::move(*cgroup), std::move(*record));
    } else if (record->phase == Phase::gone || !datapath_->is_attached(id)) {
      Journal journal(facilities_.loop, facilities_.audit, sandbox_directory(settings_, id));
      journal.identify(subject_of(*record));
      journal.collect_all();
      for (const auto& [sandbox, flows] : datapath_->direct_flows({id})) journal.account_for_traffic(flows);
      journal.account_for_drops(datapath_->counters(id).events_dropped);
      journal.note({.action = "end", .detail = "it ended while no agent ran"});
      note_departure(*record, {});
      erase_sandbox(facilities_, id, record->settings.name);
    }
  }

  // A cgroup that still has links is never opened up for want of a record.
  strays_ = datapath_->close_unclaimed();
  for (const std::string& name : list_directory(worker_cgroup_.path())) {
    const std::uint64_t id = std::strtoull(name.c_str(), nullptr, 10);
    if (id != 0 && !sandboxes_.contains(id)) Cgroup::destroy(worker_cgroup_.path() / name);
  }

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
