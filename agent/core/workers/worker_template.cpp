#include "agent/core/workers/worker_template.hpp"

#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>

#include "common/host/cgroup.hpp"
#include "common/host/mounts.hpp"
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
  return own_program("postern-proxy");
}

WorkerTemplate::WorkerTemplate(EventLoop& loop, bool outlive_agent)
    : loop_(loop), outlive_agent_(outlive_agent) {
  start();
}

void WorkerTemplate::start() {
  auto [ours, theirs] = socket_pair(SOCK_STREAM);
  // By default malloc() keeps only seven free blocks of a size at hand, too few for many requests at once.
  process_.emplace(ChildRequest{.program = worker_program(),
                                .descriptors = {{kTemplateSocket, theirs.get()}},
                                .environment = {"GLIBC_TUNABLES=glibc.malloc.tcache_count=64"}});
  if (outlive_agent_) leave_service_cgroups(process_->pid());
  link_.emplace(loop_, std::move(ours), kWorkerBounds);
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

Async<> WorkerTemplate::spawn(Spawn spawn, std::vector<Descriptor> descriptors) {
  const Turn turn = co_await turns_.take("");
  if (!link_->is_open()) start();
  try {
    co_await link_->request(MessageType::spawn, Secret(encode(spawn)), kWorkerTimeout,
                            std::move(descriptors));
  } catch (const ChildRefusal& refusal) {
    throw Error("cannot start a worker: {}", refusal.what());
  } catch (const Error& error) {
    process_.reset();
    throw Error("cannot start a worker from {}: {}", worker_program().native(), error.what());
  }
}

}  // namespace postern
