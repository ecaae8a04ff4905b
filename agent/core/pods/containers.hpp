// What a pod's spec cannot tell of its containers: that they are below its cgroup, and have no RDMA device.
#pragma once

#include <chrono>
#include <map>

#include "common/host/cgroup.hpp"

namespace postern::kubernetes {

// The names of those with no process. `running` has the runtime's ID of each container, by its name.
std::vector<std::string> absent_containers(const std::map<std::string, std::string>& running,
                                           const Cgroup& cgroup);

// A plugin can add them to a device of another kind, as NVIDIA's does under MOFED_ENABLED.
bool has_rdma_devices(const Cgroup& pod);

}  // namespace postern::kubernetes
