#include "agent/kubernetes/coverage/coverage.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <thread>

#include "agent/kubernetes/api/claims.hpp"
#include "agent/kubernetes/pods/cgroups.hpp"
#include "agent/kubernetes/pods/checks.hpp"
#include "agent/kubernetes/pods/stop.hpp"

namespace postern::kubernetes {
namespace {

using Judgement = std::pair<Cover, std::string>;

Judgement judge_enforced(const Pod& pod, const KernelView& kernel, const AgentSettings& settings) {
  if (const std::string causes = why_not_holdable(pod, settings, kernel.family_guard); !causes.empty())
    return {Cover::gap, "the programs are attached, but cannot hold it: " + causes};
  if (!kernel.unproven.empty()) return {Cover::pending, kernel.unproven};
  const std::string programs =
      fmt::format("{} programs, {} family guard", kernel.programs, kernel.family_guard ? "with the" : "no");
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

ClusterView fetch_view(const AgentSettings& settings) {
  ApiClient client(find_api_server(*settings.kubernetes));
  ClusterView view;
  const Page pods = list_all(client, pods_on(settings.node.name));
  // A wrong name would otherwise pass for a node with nothing amiss.
  if (pods.objects.empty())
    throw Error("the API server has no pod at all on a node named {}: set NODE_NAME, or nodeName",
                settings.node.name);
  for (const std::string& object : pods.objects) {
    const Pod pod = ClaimReader().read_pod_and_claims(client, object);
    view.pods.objects[{pod.id.space, pod.id.name}] = pod;
  }
  for (const std::string& object :
       list_all(client, namespaces_with(settings.kubernetes->namespace_label)).objects) {
    const Identity space = read_identity(object);
    view.namespaces.objects[{"", space.name}] = space;
  }
  return view;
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

Coverage read_coverage(const ClusterView& view, const AgentSettings& settings, const fs::path& pods_root,
                       Absences& absences) {
  const MisplacedCgroups misplaced(Cgroup::locate("/"), {pods_root, settings.node.worker_cgroup});
  const Absences earlier = std::exchange(absences, {});
  const auto now = std::chrono::steady_clock::now();
  return judge_coverage(view, settings, [&](const Pod& pod) -> std::optional<KernelView> {
    const std::optional<Cgroup> cgroup = open_pod_cgroup(pods_root, pod.id.uid);
    if (!cgroup) return std::nullopt;
    KernelView kernel = read_kernel_view(settings.node, *cgroup);
    if (!pod.mounts_volume) return kernel;
    kernel.bypass = find_bypass(*cgroup, misplaced.of(pod.id.uid), pod.host_users).found;
    if (!why_stopped(*cgroup).empty()) kernel.bypass = "it was killed, since " + kernel.bypass;
    if (kernel.bypass.empty() && has_rdma_devices(*cgroup))
      kernel.bypass = "a container has RDMA devices, in /dev/infiniband, which go round the programs";
    if (!kernel.bypass.empty()) return kernel;
    for (const std::string& name : absent_containers(pod, *cgroup)) {
      const std::string& id = pod.running.at(name);
      const auto since = absences[id] = earlier.contains(id) ? earlier.at(id) : now;
      (now - since < kStatusLag ? kernel.unproven : kernel.bypass) =
          fmt::format("the container {} is said to run, but has no process below the pod's cgroup", name);
    }
    return kernel;
  });
}

Coverage survey_node(const AgentSettings& settings) {
  const ClusterView view = fetch_view(settings);
  const fs::path pods_root = find_pods_root(*settings.kubernetes);
  Absences absences;
  Coverage coverage = read_coverage(view, settings, pods_root, absences);
  if (absences.empty()) return coverage;
  std::this_thread::sleep_for(kStatusLag);
  return read_coverage(fetch_view(settings), settings, pods_root, absences);
}

std::string coverage_metrics(const Coverage& coverage) {
  std::string text =
      "# HELP postern_coverage_pods Pods that should be sandboxes, by what the kernel enforces on them.\n"
      "# TYPE postern_coverage_pods gauge\n";
  for (const Cover state : {Cover::enforced, Cover::closed, Cover::pending, Cover::gap}) {
    text += fmt::format("postern_coverage_pods{{state=\"{}\"}} {}\n", cover_name(state),
                        std::ranges::count(coverage.pods, state, &PodCoverage::state));
  }
  text += fmt::format(
      "# HELP postern_coverage_gaps Pods that should be sandboxes, and are not held.\n"
      "# TYPE postern_coverage_gaps gauge\n"
      "postern_coverage_gaps {}\n"
      "# HELP postern_coverage_gap One for each of those pods.\n"
      "# TYPE postern_coverage_gap gauge\n",
      coverage.gaps);
  // The API server admits no quote, backslash or line end in these names.
  for (const PodCoverage& pod : coverage.pods) {
    if (pod.state == Cover::gap)
      text += fmt::format("postern_coverage_gap{{namespace=\"{}\",pod=\"{}\"}} 1\n", pod.space, pod.name);
  }
  return text;
}

}  // namespace postern::kubernetes
