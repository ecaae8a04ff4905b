// What a pod's spec cannot tell of its containers: that they are below its cgroup, and have no RDMA device.
#pragma once

#include <chrono>

#include "agent/core/pods/objects.hpp"
#include "common/host/cgroup.hpp"

namespace postern::kubernetes {

// For this long, a container with no process may only have ended since the kubelet last reported.
constexpr std::chrono::seconds kStatusLag{10};

// When each such container was first missed, by its ID.
using Absences = std::map<std::string, std::chrono::steady_clock::time_point>;

// Their names.
std::vector<std::string> absent_containers(const Pod& pod, const Cgroup& cgroup);

// A plugin can add them to a device of another kind, as NVIDIA's does under MOFED_ENABLED.
bool has_rdma_devices(const Cgroup& pod);

}  // namespace postern::kubernetes
