#include "agent/manager/daemon/daemon.hpp"

#include <spdlog/spdlog.h>

#include <list>

#include "agent/manager/daemon/compiler_processes.hpp"
#include "agent/manager/daemon/front_process.hpp"

namespace postern {
namespace {

// In a container, minters end with the agent, and a reply that they wait for would be lost.
constexpr std::chrono::seconds kLeavingTimeout{5};
// How long the start waits for workers, once none has made progress.
constexpr std::chrono::seconds kSettlingTimeout{3};

std::vector<FrontPlan> plan_fronts(const AgentSettings& settings) {
  constexpr std::size_t kMiB = std::size_t{1} << 20U;
  std::vector<FrontPlan> plans;
  if (settings.metrics) plans.push_back({Front::metrics, Peer::status, kMiB / 16});
  if (settings.kubernetes) {
    plans.push_back({Front::probes, Peer::status, kMiB / 16});
    plans.push_back({Front::watch, Peer::watch, 16 * kMiB});
    plans.push_back({Front::csi, Peer::csi, 32 * kMiB});
  }
  plans.push_back({Front::control, Peer::control, 64 * kMiB});
  return plans;
}

Async<> serve_until_told_to_end(Manager& manager, std::list<FrontProcess>& fronts) {
  const Facilities& node = manager.node.facilities();
  co_await manager.node.settle(kSettlingTimeout);
  node.audit.write({}, Note{.action = "agent-start"});
  node.audit.flush();
  for (const FrontPlan& plan : plan_fronts(manager.settings)) fronts.emplace_back(manager, plan);
  for (FrontProcess& front : fronts) co_await front.await_start();
  spdlog::info("serving at {}", socket_of(manager.settings).native());
  node.core.ask<&core::Life::report_ready>();

  co_await node.core.await<&core::Life::await_end>(node.loop);

  if (manager.cluster != nullptr) co_await manager.cluster->leave();
  for (FrontProcess& front : fronts) front.stop_taking_requests();
  node.turns.cancel_all("the agent is ending");
  // So that the changes that were cancelled can clean up.
  co_await sleep_for({});
  co_await manager.node.ledger().settle(kLeavingTimeout);
  co_await manager.node.settle(kWorkerTimeout + kSettlingTimeout);
  for (const auto& [id, sandbox] : manager.node.sandboxes()) sandbox->kill_unsettled_workers();
  co_await manager.node.settle(kSettlingTimeout);
}

// Says whether the node was left with no sandbox, and no lease.
bool serve(const AgentSettings& settings, CoreSocket& core, AuditLog& audit) {
  EventLoop loop;
  const std::unique_ptr<Watch> replies = core.watch(loop);
  CompilerProcesses compilers(loop, core);
  Node node(loop, settings.node, core, audit, std::bind_front(&CompilerProcesses::compile, &compilers));
  std::optional<kubernetes::Cluster> cluster;
  if (settings.kubernetes) cluster.emplace(node, settings);
  Manager manager{settings, node, cluster ? &*cluster : nullptr};
  std::list<FrontProcess> fronts;
  run_to_end(loop, serve_until_told_to_end(manager, fronts));

  fronts.clear();
  node.collect_all();
  for (const auto& [id, sandbox] : node.sandboxes()) sandbox->journal().write_sums();
  audit.write({}, Note{.action = "agent-stop"});
  audit.flush();
  return node.empty() && node.ledger().empty();
}

}  // namespace

void run_manager(const AgentSettings& settings, CoreSocket& core) {
  std::vector<Descriptor> files;
  files.push_back(open_audit_file("-", 0));
  AuditOptions options{.keep_recent = true, .fingerprint_key = settings.fingerprint_key, .core = &core};
  if (!settings.signing_key.empty())
    options.key = EvidenceKey::parse_private(settings.signing_key_pem, settings.signing_key);
  std::optional<AuditSink> file;
  if (!settings.audit.empty() && stream_named(settings.audit) != STDOUT_FILENO)
    file.emplace(settings.audit, settings.rotation, &core);
  if (file && !file->path().empty()) {
    options.run_folder = {.log = file->path(), .retention = settings.run_records};
    // One sandbox's share is never most of what rotation keeps.
    options.sandbox_budget =
        std::min(options.sandbox_budget, settings.rotation.max_bytes * settings.rotation.keep / 8);
  }
  options.sandbox_budget = settings.sandbox_budget.value_or(options.sandbox_budget);
  AuditLog audit(std::move(files), settings.node.name, std::move(options));
  if (file) audit.add_sink(std::move(*file));

  const bool is_empty = serve(settings, core, audit);
  audit.finish();
  if (is_empty && !audit.owes_run_records()) core.ask<&core::Life::report_empty>();
}

}  // namespace postern
