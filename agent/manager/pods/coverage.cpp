#include "agent/manager/pods/coverage.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "agent/manager/pods/checks.hpp"
#include "agent/manager/pods/objects.hpp"
#include "common/error.hpp"

namespace postern::kubernetes {
namespace {

using Judgement = std::pair<Cover, std::string>;

Judgement judge_enforced(const Pod& pod, const KernelView& kernel, const AgentSettings& settings) {
  if (const std::string causes = why_not_holdable(pod, settings, kernel.family_guard, kernel.is_gated);
      !causes.empty())
    return {Cover::gap, "the programs are attached, but cannot hold it: " + causes};
  if (!kernel.unproven.empty()) return {Cover::pending, kernel.unproven};
  const std::string programs = kernel.is_gated ? kernel.device
                                               : fmt::format("{} programs, {} family guard", kernel.programs,
                                                             kernel.family_guard ? "with the" : "no");
  if (!kernel.open) return {Cover::closed, programs + ", everything is denied"};
  return {Cover::enforced, fmt::format("{}, {}", programs, kernel.worker ? "worker running" : "no worker")};
}

Judgement judge(const Pod& pod, const std::optional<KernelView>& kernel, const AgentSettings& settings) {
  if (kernel && !kernel->bypass.empty()) return {Cover::gap, kernel->bypass};
  if (kernel && kernel->missing.empty()) return judge_enforced(pod, *kernel, settings);
  if (!pod.mounts_volume) {
    return {Cover::gap, pod.volumes > 0
                            ? "no container mounts its postern volume, so the kubelet never asks for it"
                            : "its namespace requires sandboxes, and it has no postern volume"};
  }
  if (kernel && kernel->populated) {
    return {Cover::gap, kernel->programs == 0
                            ? "it runs with none of postern's programs"
                            : fmt::format("it runs with no program at {}", fmt::join(kernel->missing, ", "))};
  }
  if (!kernel && pod.phase == "Running" && !pod.deleting)
    return {Cover::gap, "it is said to run, but its cgroup is not to be found: see kubernetes.cgroupRoot"};
  return {Cover::pending, "it has no process, and gets none until its volume is published"};
}

}  // namespace

Coverage judge_coverage(const ClusterView& view, const AgentSettings& settings, const Inspect& inspect) {
  Coverage coverage{settings.node.name};
  for (const auto& [key, pod] : view.pods.objects) {
    if (pod.volumes == 0 && view.namespaces.find("", pod.id.space) == nullptr) continue;
    const std::optional<KernelView> kernel = inspect(pod);
    const bool ended = pod.phase == "Succeeded" || pod.phase == "Failed";
    if (ended && !(kernel && kernel->populated)) continue;
    auto [state, detail] = judge(pod, kernel, settings);
    coverage.pods.push_back(
        {pod.id.space, pod.id.name, pod.id.uid, state, kernel ? kernel->cgroup : 0, std::move(detail)});
    if (state == Cover::gap) ++coverage.gaps;
  }
  return coverage;
}

Coverage read_coverage(const ClusterView& view, const AgentSettings& settings,
                       const std::function<std::optional<KernelView>(const core::PodQuestion&)>& inspect,
                       Absences& absences) {
  const Absences earlier = std::exchange(absences, {});
  const auto now = std::chrono::steady_clock::now();
  return judge_coverage(view, settings, [&](const Pod& pod) {
    std::optional<KernelView> kernel = inspect({pod.id.uid, pod.mounts_volume, pod.host_users, pod.running});
    if (!kernel) return kernel;
    for (const std::string& name : kernel->absent) {
      const std::string& id = pod.running.at(name);
      const auto since = absences[id] = earlier.contains(id) ? earlier.at(id) : now;
      (now - since < kStatusLag ? kernel->unproven : kernel->bypass) =
          fmt::format("the container {} is said to run, but has no process below the pod's cgroup", name);
    }
    return kernel;
  });
}

}  // namespace postern::kubernetes
