// Sets each pod that should be a sandbox beside what the kernel enforces on it.
#pragma once

#include <functional>

#include "agent/core/daemon/agent_settings.hpp"
#include "agent/core/pods/cluster_view.hpp"
#include "agent/core/pods/coverage/containers.hpp"
#include "agent/core/pods/coverage/kernel_view.hpp"
#include "agent/core/pods/coverage/report.hpp"

namespace postern::kubernetes {

// Nothing if the pod has no cgroup.
using Inspect = std::function<std::optional<KernelView>(const Pod&)>;

// A pod should be a sandbox if it has the volume, or its namespace is labelled.
Coverage judge_coverage(const ClusterView& view, const AgentSettings& settings, const Inspect& inspect);
// `absences` is carried from each call to the next.
Coverage read_coverage(const ClusterView& view, const AgentSettings& settings, const fs::path& pods_root,
                       Absences& absences);

}  // namespace postern::kubernetes
