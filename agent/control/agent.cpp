#include "agent/control/agent.hpp"

#include <spdlog/spdlog.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "agent/control/api.hpp"
#include "agent/control/metrics.hpp"
#include "agent/control/places.hpp"
#include "agent/control/probe_server.hpp"
#include "agent/control/server.hpp"
#include "agent/core/lifecycle/node.hpp"
#include "common/host/signals.hpp"

namespace postern {
namespace {

// In a container, minters end with the agent, and a reply that they wait for would be lost.
constexpr std::chrono::seconds kLeavingTimeout{5};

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

// Says whether the node was left with no sandbox, and no lease.
bool serve(const AgentSettings& settings, AuditLog& audit, const OpenFront& open_front) {
  sigset_t ending{};
  ::sigaddset(&ending, SIGTERM);
  ::sigaddset(&ending, SIGINT);
  const Signals signals(ending);
  EventLoop loop;
  Node node(loop, settings.node, audit);
  const std::unique_ptr<Front> front = open_front ? open_front(loop, node, audit, settings) : nullptr;
  const ControlServer server(loop, socket_of(settings), [&](const ControlRequest& request, pid_t caller) {
    if (auto reply = front ? front->answer(request) : std::nullopt) return std::move(*reply);
    return answer_request(node, request, caller);
  });
  NodeMetrics metrics(node);
  std::optional<ProbeServer> metrics_server;
  if (settings.metrics) {
    metrics_server.emplace(loop, *settings.metrics, [&](std::string_view path) {
      return path == "/metrics" ? ControlReply{200, metrics.text()}
                                : ControlReply{404, "there is only /metrics\n"};
    });
  }
  bool ended = false;
  Watch signal_watch(loop, signals.fd());
  signal_watch.when_readable([&] {
    ended = true;
    loop.stop();
  });
  audit.write({}, Note{.action = "agent-start"});
  audit.flush();
  spdlog::info("serving at {}", socket_of(settings).native());
  tell_systemd_ready();
  while (!ended) {
    try {
      loop.run();
    } catch (const std::exception& error) {
      // One sandbox's trouble, which its status shows, is no reason to leave the others.
      spdlog::warn("{}", error.what());
    }
  }
  if (front) front->leave();
  node.ledger().settle(kLeavingTimeout);
  node.collect_all();
  for (const auto& [id, sandbox] : node.sandboxes()) sandbox->journal().write_sums();
  audit.write({}, Note{.action = "agent-stop"});
  audit.flush();
  return node.empty() && node.ledger().empty();
}

}  // namespace

void run_agent(AgentSettings settings, std::chrono::seconds lock_wait, const OpenFront& open_front) {
  complete(settings);
  prepare_process();
  std::optional<EvidenceKey> key;
  if (!settings.signing_key.empty()) key = EvidenceKey::read_private(settings.signing_key);
  const std::vector<Descriptor> locks = claim_places(settings.node, lock_wait);
  std::vector<Descriptor> files;
  files.push_back(open_audit_file("-", 0));
  AuditOptions options{.key = std::move(key), .keep_recent = true};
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
  const bool is_empty = serve(settings, audit, open_front);
  audit.finish();
  // This is still under the lock, so the next agent finds either everything or nothing.
  if (is_empty && !audit.owes_run_records()) dismantle_node(settings.node);
}

}  // namespace postern
