#include "agent/core/workers/worker_template.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>

#include "common/host/mounts.hpp"
#include "common/host/process.hpp"
#include "common/host/signals.hpp"
#include "common/host/unix_socket.hpp"

namespace postern {
namespace {

// On a hybrid machine, a service has a cgroup of the same name in each hierarchy that tracks it.
void leave_service_cgroups(pid_t pid) {
  const std::string service = Cgroup::own().name();
  if (service == "/") return;
  const std::vector<Mount> mounts = read_mounts();
  const std::string table = read_file("/proc/self/cgroup");
  for (const std::string_view line : split(table, "\n")) {
    if (line.starts_with("0:") || !line.ends_with(":" + service)) continue;
    const std::string_view controller = split(line, ":,").at(1);
    for (const Mount& mount : mounts) {
      if (mount.type == "cgroup" && std::ranges::count(split(mount.options, ","), controller) > 0) {
        check(try_write_file(mount.point / "cgroup.procs", std::to_string(pid)) ? 0 : -1,
              "move the workers out of the agent's cgroup in {}", mount.point.native());
        break;
      }
    }
  }
}

}  // namespace

fs::path worker_program() {
  return own_executable().parent_path() / "postern-proxy";
}

WorkerTemplate::WorkerTemplate(bool outlive_agent) : outlive_agent_(outlive_agent) {
  start();
}

WorkerTemplate::~WorkerTemplate() {
  stop();
}

void WorkerTemplate::start() {
  auto [ours, theirs] = socket_pair(SOCK_STREAM);
  // It gets nothing of the agent's: no descriptor, variable, terminal or signal mask.
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, theirs.get(), kTemplateSocket);
  for (int fd = 0; fd < kTemplateSocket; ++fd)
    ::posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
  ::posix_spawn_file_actions_addclosefrom_np(&actions, kTemplateSocket + 1);
  posix_spawnattr_t attributes;
  const sigset_t all = every_signal();
  const sigset_t none{};
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setsigdefault(&attributes, &all);
  ::posix_spawnattr_setsigmask(&attributes, &none);
  ::posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);

  std::vector<std::string> arguments{worker_program()};
  // By default malloc() keeps only seven free blocks of a size at hand, too few for many requests at once.
  std::vector<std::string> environment{"GLIBC_TUNABLES=glibc.malloc.tcache_count=64"};
  const int error = ::posix_spawn(&pid_, arguments[0].c_str(), &actions, &attributes,
                                  null_terminated(arguments).data(), null_terminated(environment).data());
  ::posix_spawn_file_actions_destroy(&actions);
  ::posix_spawnattr_destroy(&attributes);
  if (error != 0) {
    pid_ = 0;
    throw Error("cannot start {}, which belongs beside postern: {}", arguments[0], describe_errno(error));
  }
  if (outlive_agent_) leave_service_cgroups(pid_);
  channel_.emplace(std::move(ours), kWorkerBounds);
}

void WorkerTemplate::stop() {
  channel_.reset();
  if (pid_ == 0) return;
  ::kill(pid_, SIGKILL);
  TEMP_FAILURE_RETRY(::waitpid(std::exchange(pid_, 0), nullptr, 0));
}

// The file alone does not tell: each new container of the agent's has another, with the same bytes.
bool WorkerTemplate::is_current(pid_t worker) {
  const fs::path program = fmt::format("/proc/{}/exe", worker);
  struct stat info{};
  if (::stat(program.c_str(), &info) != 0) return false;
  const auto [entry, is_new] = programs_.try_emplace({info.st_dev, info.st_ino});
  if (is_new) entry->second = try_read_file(program) == try_read_file(worker_program());
  return entry->second;
}

void WorkerTemplate::spawn(const Spawn& spawn, std::span<const int> descriptors) {
  // It speaks only when spoken to, so anything to read means that it has died.
  pollfd watched{.fd = channel_ ? channel_->fd() : -1, .events = POLLIN};
  if (!channel_ || ::poll(&watched, 1, 0) != 0) {
    stop();
    start();
  }
  Message answer;
  try {
    channel_->send(MessageType::spawn, encode(spawn), kWorkerTimeout, descriptors);
    answer = channel_->receive(kWorkerTimeout);
  } catch (const Error& error) {
    stop();
    throw Error("cannot start a worker from {}: {}", worker_program().native(), error.what());
  }
  if (answer.type != MessageType::done)
    throw Error("cannot start a worker: {}", printable(answer.body.reveal()));
}

}  // namespace postern
