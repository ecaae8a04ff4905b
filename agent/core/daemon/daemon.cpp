#include "agent/core/daemon/daemon.hpp"

#include <spdlog/spdlog.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <list>

#include "agent/core/daemon/compiler_processes.hpp"
#include "agent/core/daemon/front_process.hpp"
#include "agent/core/daemon/places.hpp"
#include "common/host/signals.hpp"

namespace postern {
namespace {

// In a container, minters end with the agent, and a reply that they wait for would be lost.
constexpr std::chrono::seconds kLeavingTimeout{5};
// How long the start waits for workers, once none has made progress.
constexpr std::chrono::seconds kSettlingTimeout{3};

// As sd_notify(3) has it.
void tell_systemd_ready() {
  const char* name = std::getenv("NOTIFY_SOCKET");
  if (name == nullptr) return;
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::size_t length = std::string_view(name).copy(address.sun_path, sizeof address.sun_path);
  if (name[0] == '@') address.sun_path[0] = '\0';
  const Descriptor socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  constexpr std::string_view kReady = "READY=1";
  ::sendto(socket.get(), kReady.data(), kReady.size(), 0, reinterpret_cast<const sockaddr*>(&address),
           static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + length));
}

void prepare_process() {
  // Its memory holds every sandbox's secrets.
  ::prctl(PR_SET_DUMPABLE, 0);
  ::signal(SIGPIPE, SIG_IGN);
  ::signal(SIGXFSZ, SIG_IGN);
  ::signal(SIGCHLD, SIG_DFL);
  if (rlimit files{}; ::getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &files);
  }
}

std::vector<FrontPlan> plan_fronts(const Core& core) {
  constexpr std::size_t kMiB = std::size_t{1} << 20U;
  const AgentSettings& settings = core.settings;
  std::vector<FrontPlan> plans;
  if (settings.metrics)
    plans.push_back({Peer::status, "postern-front", kMetricsName, kMiB / 16, {}, settings.metrics});
  if (core.cluster != nullptr) {
    plans.push_back({Peer::status, "postern-front", kProbesName, kMiB / 16, {}, settings.kubernetes->listen});
    plans.push_back({Peer::watch, "postern-kubernetes", kWatchName, 16 * kMiB});
    plans.push_back({Peer::csi, "postern-kubernetes", kCsiName, 32 * kMiB, core.cluster->csi_sockets()});
  }
  plans.push_back({Peer::control, "postern-front", kControlName, 64 * kMiB, {socket_of(settings)}});
  return plans;
}

Async<> serve_until_told_to_end(Core& core, std::list<FrontProcess>& fronts, const Signals& signals) {
  const Facilities& node = core.node.facilities();
  co_await core.node.settle(kSettlingTimeout);
  node.audit.write({}, Note{.action = "agent-start"});
  node.audit.flush();
  for (FrontPlan& plan : plan_fronts(core)) fronts.emplace_back(core, std::move(plan));
  for (FrontProcess& front : fronts) co_await front.await_start();
  spdlog::info("serving at {}", socket_of(core.settings).native());
  tell_systemd_ready();

  co_await readable(node.loop, signals.fd());
  if (core.cluster != nullptr) co_await core.cluster->leave();
  for (FrontProcess& front : fronts) front.stop_taking_requests();
  node.turns.cancel_all("the agent is ending");
  // So that the changes that were cancelled can clean up.
  co_await sleep_for({});
  co_await core.node.ledger().settle(kLeavingTimeout);
  co_await core.node.settle(kWorkerTimeout + kSettlingTimeout);
  for (const auto& [id, sandbox] : core.node.sandboxes()) sandbox->kill_unsettled_workers();
  co_await core.node.settle(kSettlingTimeout);
}

// Says whether the node was left with no sandbox, and no lease.
bool serve(const AgentSettings& settings, AuditLog& audit) {
  sigset_t ending{};
  ::sigaddset(&ending, SIGTERM);
  ::sigaddset(&ending, SIGINT);
  const Signals signals(ending);
  EventLoop loop;
  CompilerProcesses compilers(loop);
  Node node(loop, settings.node, audit, std::bind_front(&CompilerProcesses::compile, &compilers));
  std::optional<kubernetes::Cluster> cluster;
  if (settings.kubernetes) cluster.emplace(node, settings);
  Core core{settings, node, cluster ? &*cluster : nullptr};
  std::list<FrontProcess> fronts;
  run_to_end(loop, serve_until_told_to_end(core, fronts, signals));
  fronts.clear();
  node.collect_all();
  for (const auto& [id, sandbox] : node.sandboxes()) sandbox->journal().write_sums();
  audit.write({}, Note{.action = "agent-stop"});
  audit.flush();
  return node.empty() && node.ledger().empty();
}

}  // namespace

void run_daemon(const AgentSettings& settings) {
  prepare_process();
  std::optional<EvidenceKey> key;
  if (!settings.signing_key.empty()) key = EvidenceKey::read_private(settings.signing_key);
  const std::vector<Descriptor> locks = claim_places(settings.node, settings.lock_wait);
  std::vector<Descriptor> files;
  files.push_back(open_audit_file("-", 0));
  AuditOptions options{
      .key = std::move(key), .keep_recent = true, .fingerprint_key = settings.fingerprint_key};
  std::optional<AuditSink> file;
  if (!settings.audit.empty() && stream_named(settings.audit) != STDOUT_FILENO)
    file.emplace(settings.audit, settings.rotation);
  if (file && !file->path().empty()) {
    options.run_folder = {
        .log = file->path(), .owner = ::geteuid(), .mode = 0750, .retention = settings.run_records};
    try {
      options.run_folder->make();
    } catch (const Error& error) {
      spdlog::warn("{}", error.what());
    }
    // One sandbox's share is never most of what rotation keeps.
    options.sandbox_budget =
        std::min(options.sandbox_budget, settings.rotation.max_bytes * settings.rotation.keep / 8);
  }
  options.sandbox_budget = settings.sandbox_budget.value_or(options.sandbox_budget);
  AuditLog audit(std::move(files), settings.node.name, std::move(options));
  if (file) audit.add_sink(std::move(*file));
  const bool is_empty = serve(settings, audit);
  audit.finish();
  // This is still under the lock, so the next agent finds either everything or nothing.
  if (is_empty && !audit.owes_run_records()) dismantle_node(settings.node);
}

}  // namespace postern
