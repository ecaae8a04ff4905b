#include "run/run_directory.hpp"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <random>

#include "agent/core/daemon/places.hpp"
#include "agent/manager/lifecycle/node.hpp"
#include "common/host/mounts.hpp"
#include "run/run_log.hpp"

namespace postern {
namespace {

constexpr std::string_view kCgroupPrefix = "postern-run-";

NodeSettings settings_for(const fs::path& directory, const fs::path& cgroup) {
  return {.name = host_name(),
          .state_directory = directory,
          .pin_directory = directory / "bpf",
          .worker_cgroup = cgroup / "workers",
          .event_bytes = 1U << 19U,
          .is_run = true};
}

// Held while a run's directory is made or judged, so that none is swept before it has its own lock. The
// last run removes the directory, so it may be gone by the time the lock is had.
Descriptor lock_runs() {
  for (;;) {
    if (::mkdir(kRunsDirectory, 0700) != 0 && errno != EEXIST) check(-1, "make {}", kRunsDirectory);
    Descriptor directory(::open(kRunsDirectory, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!directory && errno == ENOENT) continue;
    check(directory ? ::flock(directory.get(), LOCK_EX) : -1, "lock {}", kRunsDirectory);
    if (std::error_code gone; fs::equivalent(path_of(directory.get()), kRunsDirectory, gone))
      return directory;
  }
}

// The processes go first: the links must outlast them. False if what its log still lacks stays behind.
bool empty_out(const fs::path& directory) {
  const fs::path cgroup = try_read_file(directory / "cgroup").value_or("");
  if (!cgroup.filename().native().starts_with(kCgroupPrefix)) return true;
  Cgroup::destroy(cgroup);
  const NodeSettings node = settings_for(directory, cgroup);
  if (finish_run_log(node)) {
    dismantle_node(core_settings(node));
    return true;
  }
  discard_directory(node.pin_directory);
  remove_tree(sandbox_directory(node, 0).parent_path());
  return false;
}

void sweep() {
  for (const std::string& name : list_directory(kRunsDirectory)) {
    const fs::path directory = fs::path(kRunsDirectory) / name;
    try {
      if (const Descriptor lock = try_lock(directory); lock && empty_out(directory)) remove_tree(directory);
    } catch (const Error& error) {
      spdlog::warn("cannot sweep up after a killed run: {}", error.what());
    }
  }
}

}  // namespace

std::vector<NodeSettings> present_runs() {
  std::vector<NodeSettings> runs;
  for (const std::string& name : list_directory(kRunsDirectory))
    runs.push_back(settings_for(fs::path(kRunsDirectory) / name, {}));
  return runs;
}

RunDirectory::RunDirectory() {
  const std::string name = fmt::format("{}-{:08x}", ::getpid(), std::random_device()());
  path_ = fs::path(kRunsDirectory) / name;
  // Below the caller's own cgroup, its limits and programs go on applying.
  cgroup_ = Cgroup::own().path() / (std::string(kCgroupPrefix) + name);
  {
    const Descriptor runs = lock_runs();
    sweep();
    make_directory(path_, 0700);
    lock_ = try_lock(path_);
  }
  replace_file(path_ / "cgroup", cgroup_.native(), 0600);
}

RunDirectory::~RunDirectory() {
  try {
    if (!empty_out(path_)) throw Error("the audit log is unfinished");
    const Descriptor runs = lock_runs();
    remove_tree(path_);
    ::rmdir(kRunsDirectory);
  } catch (const Error& error) {
    spdlog::warn("{}; the next run will try again", error.what());
  }
}

NodeSettings RunDirectory::node_settings() const {
  return settings_for(path_, cgroup_);
}

}  // namespace postern
