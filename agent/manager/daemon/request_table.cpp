#include "agent/manager/daemon/request_table.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "common/minting/job_json.hpp"
#include "common/terminal_text.hpp"
#include "common/words.hpp"

namespace postern {
namespace {

using request::Nothing;

kubernetes::Cluster& cluster_of(const Manager& manager) {
  if (manager.cluster == nullptr) throw NotFound("this agent has no pods: its settings have no `kubernetes`");
  return *manager.cluster;
}

Async<LogLevel> handle(Manager& manager, request::Start) {
  co_return manager.settings.log_level;
}

// The label keeps a front from speaking as the agent. The allowance keeps its text from pushing the audit
// records out of a container's log.
void log_for(Manager& manager, Peer peer, LogLevel level, std::string_view text) {
  constexpr std::size_t kMaxLogBytes = 4096;
  constexpr std::size_t kHourlyLogBytes = 256 << 10;
  constexpr std::size_t kBytesAroundMessage = 100;
  constexpr std::array kLabels{"control", "status", "csi", "watch"};
  Allowance& allowance = manager.log_allowances.try_emplace(peer, kHourlyLogBytes).first->second;
  if (!allowance.covers_record()) return;
  const char* label = kLabels.at(static_cast<std::size_t>(peer));
  text = text.substr(0, kMaxLogBytes);
  log_at(level, fmt::format("{}: {}", label, text));
  if (manager.settings.log_level == LogLevel::debug) return;
  allowance.spend(for_terminal(text).size() + kBytesAroundMessage);
  if (allowance.covers_record()) return;
  spdlog::warn("{}: log limit reached; its messages are dropped for about a minute", label);
  allowance.spend(kHourlyLogBytes / 60);
}

Async<Nothing> handle(Manager& manager, Peer peer, request::Log log) {
  log_for(manager, peer, log.level, log.text);
  co_return Nothing();
}

Async<NodeStatus> handle(Manager& manager, request::GetNode) {
  return manager.node.status();
}

Async<std::string> handle(Manager& manager, request::GetRecords get) {
  co_return manager.node.audit().recent(get.chain, get.after);
}

// The survey that a status waits for also finishes a change: it claims old sockets, and resets connections.
Async<SandboxStatus> handle(Manager& manager, request::AddSandbox add) {
  const auto sandbox = co_await manager.node.add(std::move(add.settings), add.caller);
  co_return co_await manager.node.status_after_change(sandbox);
}

Async<SandboxStatus> handle(Manager& manager, request::GetSandbox get) {
  return manager.node.status(std::move(get.key));
}

Async<SandboxStatus> handle(Manager& manager, request::UpdateSandbox update) {
  const auto sandbox = manager.node.find(update.key);
  co_await sandbox->update(std::move(update.change));
  co_return co_await manager.node.status(sandbox->id());
}

Async<SandboxStatus> handle(Manager& manager, request::RemoveSandbox remove) {
  const auto sandbox = manager.node.find(remove.key);
  if (!co_await manager.node.remove(sandbox, remove.force)) co_return sandbox->status();
  co_return SandboxStatus{.id = sandbox->record().id,
                          .name = sandbox->name(),
                          .cgroup = sandbox->cgroup().path(),
                          .phase = Phase::gone,
                          .healthy = true};
}

Async<SandboxStatus> handle(Manager& manager, request::ReplaceWorker replace) {
  const auto sandbox = manager.node.find(replace.key);
  co_await sandbox->replace_worker(replace.force);
  co_return co_await manager.node.status(sandbox->id());
}

Async<DenialList> handle(Manager& manager, request::GetDenials get) {
  manager.node.collect_all();
  co_return manager.node.find(get.key)->journal().denials();
}

Async<Nothing> handle(Manager& manager, request::TryGrant order) {
  co_await manager.node.find(order.key)->try_grant(std::move(order.grant));
  co_return Nothing();
}

Async<SandboxStatus> handle(Manager& manager, request::BindPod bind) {
  kubernetes::Driver& driver = cluster_of(manager).driver();
  SandboxSettings rest = bind.change;
  rest.policy = rest.run_id = std::nullopt;
  rest.parameters.clear();
  rest.secrets.clear();
  if (encode_json(rest) != encode_json(SandboxSettings{}))
    throw Error(
        "a pod takes only --policy, --set, --run-id and --secret: name its sandbox to change anything else");
  const auto pod = driver.find(bind.space, bind.name);
  co_await pod->bind(std::move(bind.change));
  co_return manager.node.find(std::to_string(pod->cgroup_id()))->status({});
}

Async<request::Metrics> handle(Manager& manager, request::GetMetrics) {
  co_return manager.metrics.get(manager.node, manager.cluster);
}

Async<std::string> handle(Manager& manager, request::GetReadiness) {
  co_return cluster_of(manager).why_unready();
}

Async<request::ClusterSettings> handle(Manager& manager, request::GetClusterSettings) {
  const KubernetesSettings& cluster = manager.settings.kubernetes.value();
  co_return request::ClusterSettings{manager.settings.node.name, cluster.kubelet_directory,
                                     cluster.api_server,         cluster.namespace_label,
                                     cluster.daemon_set,         cluster.watch_nodes};
}

Async<Nothing> handle(Manager& manager, request::Publish publish) {
  co_await cluster_of(manager).driver().publish(std::move<kubernetes::Publication&>(publish));
  co_return Nothing();
}

Async<Nothing> handle(Manager& manager, request::Unpublish unpublish) {
  co_await cluster_of(manager).driver().unpublish({unpublish.pod_uid, unpublish.name});
  co_return Nothing();
}

Async<Nothing> handle(Manager& manager, request::ReportRegistration report) {
  cluster_of(manager).report_registration(report.trouble);
  log_for(manager, Peer::csi, LogLevel::info,
          report.trouble.empty() ? "registered with the kubelet" : report.trouble);
  co_return Nothing();
}

Async<kubernetes::Account> handle(Manager& manager, request::GetAccount) {
  co_return manager.node.facilities().core.ask<&core::Pods::account>();
}

template <typename Object>
Async<Nothing> change(Manager& manager, kubernetes::Collection<Object>& collection,
                      kubernetes::Changes<Object> changes) {
  for (const std::string& space : collection.apply(std::move(changes)))
    manager.cluster->driver().reconcile(space);
  co_return Nothing();
}

Async<Nothing> handle(Manager& manager, request::ChangePods changes) {
  return change(manager, cluster_of(manager).view().pods, std::move(changes));
}

Async<Nothing> handle(Manager& manager, request::ChangePolicies changes) {
  return change(manager, cluster_of(manager).view().policies, std::move(changes));
}

Async<Nothing> handle(Manager& manager, request::ChangeNamespaces changes) {
  return change(manager, cluster_of(manager).view().namespaces, std::move(changes));
}

Async<Nothing> handle(Manager& manager, request::SetRanges set) {
  manager.node.set_cluster_ranges(std::move(set.ranges));
  cluster_of(manager).view().knows_ranges = true;
  co_return Nothing();
}

Async<Nothing> handle(Manager& manager, request::ReportWatch report) {
  if (!cluster_of(manager).report_watch(report.resource, printable(report.trouble))) co_return Nothing();
  if (report.trouble.empty()) {
    log_for(manager, Peer::watch, LogLevel::info, "watching " + report.resource);
  } else {
    log_for(manager, Peer::watch, LogLevel::warning,
            fmt::format("cannot watch {}, and will try again: {}", report.resource, report.trouble));
  }
  co_return Nothing();
}

Async<kubernetes::Event> handle(Manager& manager, request::TakeEvent take) {
  return cluster_of(manager).events().take(take.dropped_last);
}

Async<Nothing> handle(Manager& manager, request::AwaitEnd) {
  co_await cluster_of(manager).await_end();
  co_return Nothing();
}

Async<Nothing> handle(Manager& manager, request::ReportEnd report) {
  cluster_of(manager).report_end(report.is_uninstalled);
  co_return Nothing();
}

template <typename Request>
Async<Secret> decode_and_handle(Manager& manager, Peer peer, Secret body) {
  auto request = decode_json<Request>(std::exchange(body, {}).reveal());
  if constexpr (std::is_same_v<Request, request::Log>) {
    co_return encode_secret_json(co_await handle(manager, peer, std::move(request)));
  } else {
    co_return encode_secret_json<typename Request::Reply>(co_await handle(manager, std::move(request)));
  }
}

struct Row {
  std::string_view name;
  std::vector<Peer> peers;
  Async<Secret> (*answer)(Manager& manager, Peer peer, Secret body);
};

template <typename Request>
Row row(std::vector<Peer> peers) {
  return {Request::kName, std::move(peers), decode_and_handle<Request>};
}

// Only the control socket's peer, which only root can reach, may name a file, a cgroup or a risk to accept.
// No reply holds a sandbox's secret.
const std::vector<Row> kRequestTable{
    row<request::Start>({Peer::control, Peer::status, Peer::csi, Peer::watch}),
    row<request::Log>({Peer::control, Peer::status, Peer::csi, Peer::watch}),

    row<request::GetNode>({Peer::control}),
    row<request::GetRecords>({Peer::control}),
    row<request::AddSandbox>({Peer::control}),
    row<request::GetSandbox>({Peer::control}),
    row<request::UpdateSandbox>({Peer::control}),
    row<request::RemoveSandbox>({Peer::control}),
    row<request::ReplaceWorker>({Peer::control}),
    row<request::GetDenials>({Peer::control}),
    row<request::TryGrant>({Peer::control}),
    row<request::BindPod>({Peer::control}),

    row<request::GetMetrics>({Peer::status}),
    row<request::GetReadiness>({Peer::status}),

    row<request::GetClusterSettings>({Peer::csi, Peer::watch}),
    row<request::Publish>({Peer::csi}),
    row<request::Unpublish>({Peer::csi}),
    row<request::ReportRegistration>({Peer::csi}),

    row<request::GetAccount>({Peer::watch}),
    row<request::ChangePods>({Peer::watch}),
    row<request::ChangePolicies>({Peer::watch}),
    row<request::ChangeNamespaces>({Peer::watch}),
    row<request::SetRanges>({Peer::watch}),
    row<request::ReportWatch>({Peer::watch}),
    row<request::TakeEvent>({Peer::watch}),
    row<request::AwaitEnd>({Peer::watch}),
    row<request::ReportEnd>({Peer::watch}),
};

}  // namespace

Async<Secret> answer_request(Manager& manager, Peer peer, std::string_view name, Secret body) {
  const auto found = std::ranges::find(kRequestTable, name, &Row::name);
  if (found == kRequestTable.end() || std::ranges::count(found->peers, peer) == 0)
    throw Forbidden("this process may not ask for {}", quote(name));
  return found->answer(manager, peer, std::move(body));
}

}  // namespace postern
