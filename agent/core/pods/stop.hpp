// Stops a pod whose traffic would not pass the programs on its cgroup, and keeps it from starting again.
#pragma once

#include "agent/core/pods/misplaced.hpp"
#include "agent/core/pods/runtime.hpp"

namespace postern::kubernetes {

// `found` is the reason to stop it. A pod that has been stopped keeps its reason.
RuntimeSigns find_bypass(const Cgroup& pod, const std::vector<Cgroup>& misplaced, bool host_users);

// Empty if it has not been stopped.
std::string why_stopped(const Cgroup& pod);
// Kills its processes, and leaves its cgroups frozen, so that the kubelet's next try runs nothing even if the
// agent is away. That try must be killed too, or the runtime waits for it.
void stop_pod(const Cgroup& pod, const std::vector<Cgroup>& misplaced, std::string_view why);
// Makes the volume's folder a link to itself, with which no runtime can create a container in any cgroup.
void shut_volume(const fs::path& target);

}  // namespace postern::kubernetes
