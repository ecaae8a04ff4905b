#include "agent/core/survey/surroundings.hpp"

#include <sys/stat.h>

#include "common/host/mounts.hpp"
#include "common/host/network_namespace.hpp"

namespace postern {

Surroundings::Surroundings() : user_namespace_(namespace_number("/proc/self/ns/user")) {
  // libc asks the first two unbidden.
  for (const char* socket :
       {"/run/nscd/socket", "/run/systemd/resolve/io.systemd.Resolve", "/run/dbus/system_bus_socket",
        "/run/docker.sock", "/run/containerd/containerd.sock", "/run/podman/podman.sock"}) {
    if (struct stat info{}; ::stat(socket, &info) == 0 && S_ISSOCK(info.st_mode))
      daemons_.push_back({socket, info.st_uid, info.st_gid, info.st_mode});
  }
}

const std::vector<Surroundings::Access>& Surroundings::cgroups_from(const fs::path& directory) {
  if (const auto known = cgroups_.find(directory.native()); known != cgroups_.end()) return known->second;
  std::vector<Access> found;
  if (is_on(directory, FileSystem::cgroup2)) {
    if (directory.has_relative_path()) found = cgroups_from(directory.parent_path());
    if (struct stat info{}; ::stat((directory / "cgroup.procs").c_str(), &info) == 0)
      found.insert(found.begin(), {directory, info.st_uid, info.st_gid, info.st_mode});
  }
  return cgroups_[directory.native()] = std::move(found);
}

}  // namespace postern
