#include "agent/core/daemon/places.hpp"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <thread>

#include "common/error.hpp"
#include "common/host/cgroup.hpp"
#include "common/host/mounts.hpp"

namespace postern {
namespace {

// The file is never removed, and only root can open it.
Descriptor take_lock(const fs::path& state_directory, std::chrono::seconds wait) {
  if (!fs::exists(state_directory)) make_directory(state_directory, 0755);
  struct stat info{};
  check(::stat(state_directory.c_str(), &info), "look at {}", state_directory.native());
  if (info.st_uid != 0 || (info.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    throw Error("others than root can write to {}: give stateDirectory a folder of root's own",
                state_directory.native());
  }
  const fs::path path = state_directory / "agent.lock";
  for (const char* name : {"private", "trust"}) {
    if (list_directory(state_directory / name).empty() || fs::exists(path)) continue;
    throw Error("{} is not postern's: give stateDirectory a folder of its own",
                (state_directory / name).native());
  }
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
void require_own_places(const CoreSettings& node) {
  for (const std::string& name : list_directory(node.pin_directory)) {
    if (name == "maps" || name == "links" || name == "devices" || name.ends_with(".debug")) continue;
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

// Workers and links in other places would go on unwatched, with their secrets.
void require_same_place(const CoreSettings& node, std::string_view setting, const fs::path& place) {
  const fs::path note = private_directory(node) / setting;
  const std::optional<std::string> earlier = try_read_file(note);
  if (earlier && *earlier != place && !list_directory(private_directory(node) / "sandboxes").empty()) {
    throw Error("this node's sandboxes were made with {} {}: keep it until they are all removed", setting,
                *earlier);
  }
  update_file(note, place.native(), 0600);
}

// Only root can open the file, so nobody else can hold the lock. A dying agent lets go of its locks one by
// one.
Descriptor lock_against_others(const fs::path& file, int flags, std::string_view setting) {
  Descriptor lock = open_file(file, flags);
  for (int tries = 0; ::flock(lock.get(), LOCK_EX | LOCK_NB) != 0; ++tries) {
    if (tries == 300) throw Error("an agent with another state has this {}: give each its own", setting);
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return lock;
}

}  // namespace

std::vector<Descriptor> claim_places(const CoreSettings& node) {
  std::vector<Descriptor> locks;
  locks.push_back(take_lock(node.state_directory, node.lock_wait));
  require_own_places(node);
  ensure_on(private_directory(node), FileSystem::tmpfs);
  require_same_place(node, "workerCgroup", node.worker_cgroup);
  require_same_place(node, "pinDirectory", node.pin_directory);
  Cgroup::make(node.worker_cgroup);
  locks.push_back(lock_against_others(node.worker_cgroup / "cgroup.kill", O_WRONLY, "workerCgroup"));
  ensure_on(node.pin_directory, FileSystem::bpf);
  locks.push_back(lock_against_others(node.pin_directory, O_RDONLY, "pinDirectory"));
  return locks;
}

void dismantle_node(const CoreSettings& node) {
  Cgroup::destroy(node.worker_cgroup);
  discard_directory(node.pin_directory);
  discard_directory(private_directory(node));
  remove_tree(node.state_directory / "trust");
}

}  // namespace postern
