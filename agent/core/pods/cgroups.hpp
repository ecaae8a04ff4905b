// Finds the cgroup that the kubelet made for a pod, under either cgroup driver.
#pragma once

#include <optional>
#include <string_view>

#include "agent/core/settings.hpp"
#include "common/host/cgroup.hpp"

namespace postern::kubernetes {

// The kubelet's top cgroup, below the hierarchy's `mount`: the one that holds the agent's `own`, or, if the
// agent is not a pod, the only one there is. Throws Error if there is none, or several.
fs::path find_pods_root(const fs::path& mount, const fs::path& own);
// On this machine, unless the settings name it.
fs::path find_pods_root(const CoreSettings::Kubernetes& settings);

// It looks only where the kubelet would put it, so a cgroup that a workload made is never taken for it.
std::optional<fs::path> find_pod_cgroup(const fs::path& root, std::string_view uid);
std::optional<Cgroup> open_pod_cgroup(const fs::path& root, std::string_view uid);
bool is_pod_cgroup(const fs::path& root, const fs::path& cgroup);

}  // namespace postern::kubernetes
