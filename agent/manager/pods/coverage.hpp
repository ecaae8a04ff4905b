// Sets each pod that should be a sandbox beside what the kernel enforces on it.
#pragma once

#include <functional>

#include "agent/core/requests/pods.hpp"
#include "agent/manager/daemon/agent_settings.hpp"
#include "agent/manager/pods/cluster_view.hpp"
#include "agent/manager/pods/coverage_report.hpp"

namespace postern::kubernetes {

// For this long, a container with no process may only have ended since the kubelet last reported.
constexpr std::chrono::seconds kStatusLag{10};

// When each such container was first missed, by its ID.
using Absences = std::map<std::string, std::chrono::steady_clock::time_point>;

// Nothing if the pod has no cgroup.
using Inspect = std::function<std::optional<KernelView>(const Pod&)>;

// A pod should be a sandbox if it has the volume, or its namespace is labelled.
Coverage judge_coverage(const ClusterView& view, const AgentSettings& settings, const Inspect& inspect);
// `absences` is carried from each call to the next.
Coverage read_coverage(const ClusterView& view, const AgentSettings& settings,
                       const std::function<std::optional<KernelView>(const core::PodQuestion&)>& inspect,
                       Absences& absences);

}  // namespace postern::kubernetes
