// Finds a pod's network namespace.
#pragma once

#include <memory>

#include "common/host/cgroup.hpp"

namespace postern::kubernetes {

struct PodNetwork {
  bool unchanged = false;  // a process is still in the present one, or the pod has none
  Descriptor found;        // else the one that the runtime has made, if a process is in it yet
  bool ipv6_only = false;
};

// Never the host's namespace, where the runtime's helpers begin, nor one that the workload made.
PodNetwork find_pod_network(const Cgroup& cgroup, std::uint64_t present, bool host_users);
// All such namespaces of its processes.
std::vector<Descriptor> runtime_networks(const Cgroup& cgroup, bool host_users);

// These two take /proc/PID. A process may have ended since it was listed, and its ID gone to another.
bool is_inside(const fs::path& process, const Cgroup& cgroup);
// In a namespace that the runtime made, and that has no address to send from.
bool is_in_bare_network(const fs::path& process, bool host_users);

// From /proc/PID/net/route and if_inet6.
bool is_ipv6_only(std::string_view routes, std::string_view addresses);

}  // namespace postern::kubernetes
