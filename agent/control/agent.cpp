#include "agent/control/agent.hpp"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <thread>

#include "agent/control/api.hpp"
#include "agent/control/server.hpp"
#include "agent/host/signals.hpp"
#include "agent/sandbox/node.hpp"

namespace postern {
namespace {

// The file is never removed, and only root can open it.
Descriptor take_lock(const fs::path& state_directory, std::chrono::seconds wait) {
  if (!fs::exists(state_directory)) make_directory(state_directory, 0755);
  const fs::path path = state_directory / "agent.lock";
  open_file(path, O_RDONLY | O_CREAT | O_NOFOLLOW, 0600);
  const auto deadline = std::chrono::steady_clock::now() + wait;
  for (bool first = true;; first = false) {
    if (Descriptor lock = try_lock(path)) return lock;
    if (std::chrono::steady_clock::now() >= deadline)
      throw Error("another agent holds {}: stop it first", path.native());
    if (first) spdlog::info("waiting for the agent that holds {}", path.native());
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

// The agent empties and removes these, so they must hold nothing that is someone else's.
void require_own_places(const NodeSettings& node) {
  for (const std::string& name : list_directory(node.pin_directory)) {
    if (name == "maps" || name == "links" || name.ends_with(".debug")) continue;
    throw Error("{} holds {}, which is not postern's: give pinDirectory a folder of its own",
                node.pin_directory.native(), name);
  }
  if (is_within(Cgroup::own().path(), node.worker_cgroup)) {
    throw Error("workerCgroup ({}) holds the agent: give it a cgroup of its own",
                node.worker_cgroup.native());
  }
  bool foreign = !try_read_file(node.worker_cgroup / "cgroup.procs").value_or("").empty();
  for (const std::string& name : list_directory(node.worker_cgroup)) {
    const bool ours = name == "probe" || name.find_first_not_of("0123456789") == std::string::npos;
    foreign = foreign || (!ours && fs::is_directory(node.worker_cgroup / name));
  }
  if (foreign)
    throw Error("workerCgroup ({}) is in use: give it a cgroup of its own", node.worker_cgroup.native());
}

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
  ::signal(SIGCHLD, SIG_DFL);
  if (rlimit files{}; ::getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &files);
  }
}

// Says whether the node was left with no sandbox.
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
  node.collect();
  audit.write({}, Note{.action = "agent-stop"});
  audit.flush();
  return node.empty();
}

}  // namespace

void run_agent(AgentSettings settings, std::chrono::seconds lock_wait, const OpenFront& open_front) {
  complete(settings);
  prepare_process();
  const Descriptor lock = take_lock(settings.node.state_directory, lock_wait);
  require_own_places(settings.node);
  std::vector<Descriptor> files;
  files.push_back(open_audit_file("-", 0));
  if (!settings.audit.empty()) files.push_back(open_audit_file(settings.audit, 0));
  AuditLog audit(std::move(files), settings.node.name);
  // This is still under the lock, so the next agent finds either everything or nothing.
  if (serve(settings, audit, open_front)) dismantle_node(settings.node);
}

}  // namespace postern
