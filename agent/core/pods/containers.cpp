#include "agent/core/pods/containers.hpp"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

#include <algorithm>

#include "common/error.hpp"
#include "common/host/network_namespace.hpp"

namespace postern::kubernetes {

std::vector<std::string> absent_containers(const std::map<std::string, std::string>& running,
                                           const Cgroup& cgroup) {
  const std::vector<std::string> children = list_directory(cgroup.path());
  std::vector<std::string> absent;
  for (const auto& container : running) {
    // Runtimes name it ID, PREFIX-ID or PREFIX-ID.scope. CRI-O's monitor has a cgroup beside it.
    const auto holds_it = [&](const std::string& name) {
      if (name.find(container.second) == std::string::npos || name.starts_with("crio-conmon-")) return false;
      const std::optional<Cgroup> child = Cgroup::try_open(cgroup.path() / name);
      return child && child->populated();
    };
    if (std::ranges::none_of(children, holds_it)) absent.push_back(container.first);
  }
  return absent;
}

bool has_rdma_devices(const Cgroup& pod) {
  const std::uint64_t node_pids = namespace_number("/proc/self/ns/pid");
  return std::ranges::any_of(list_directory(pod.path()), [&](const std::string& name) {
    const std::optional<Cgroup> container = Cgroup::try_open(pod.path() / name);
    const std::vector<pid_t> first = container ? container->processes(1) : std::vector<pid_t>();
    const fs::path process = fmt::format("/proc/{}", first.empty() ? 0 : first[0]);
    const Descriptor root(::open((process / "root").c_str(), O_PATH | O_CLOEXEC));
    // A runtime's own process sees the node's devices, as does a container's until it has its own root.
    std::error_code error;
    if (!root || namespace_number(process / "ns/pid") == node_pids ||
        fs::equivalent(path_of(root.get()), "/proc/1/root", error))
      return false;
    // /dev is a tmpfs, so its names are cached; and no file system of the pod's is waited for.
    const open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS | RESOLVE_CACHED};
    return static_cast<bool>(
        Descriptor(static_cast<int>(::syscall(SYS_openat2, root.get(), "dev/infiniband", &how, sizeof how))));
  });
}

}  // namespace postern::kubernetes
