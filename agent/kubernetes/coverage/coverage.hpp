// Sets each pod that should be a sandbox beside what the kernel enforces on it.
#pragma once

#include <array>
#include <functional>

#include "agent/kubernetes/api/cluster_view.hpp"
#include "agent/kubernetes/coverage/containers.hpp"
#include "agent/kubernetes/coverage/kernel_view.hpp"

namespace postern::kubernetes {

enum class Cover : std::uint8_t {
  enforced,
  closed,   // everything is denied
  pending,  // it runs nothing, and cannot start unenforced; or its status lags behind the kernel
  gap,
};

constexpr std::array<std::string_view, 4> json_names(Cover) {
  return {"enforced", "closed", "pending", "gap"};
}

constexpr std::string_view cover_name(Cover cover) {
  return json_names(cover).at(static_cast<std::size_t>(cover));
}

struct PodCoverage {
  std::string space;
  std::string name;
  std::string uid;
  Cover state = Cover::gap;
  std::uint64_t cgroup = 0;
  std::string detail;
};

void json_fields(PodCoverage& pod, auto& visit) {
  visit("namespace", pod.space), visit("pod", pod.name), visit("uid", pod.uid);
  visit("state", pod.state), visit("cgroupId", pod.cgroup), visit("detail", pod.detail);
}

struct Coverage {
  std::string node;
  std::size_t gaps = 0;
  std::vector<PodCoverage> pods;
};

void json_fields(Coverage& coverage, auto& visit) {
  visit("node", coverage.node), visit("gaps", coverage.gaps), visit("pods", coverage.pods);
}

// Nothing if the pod has no cgroup.
using Inspect = std::function<std::optional<KernelView>(const Pod&)>;

// A pod should be a sandbox if it has the volume, or its namespace is labelled.
Coverage judge_coverage(const ClusterView& view, const AgentSettings& settings, const Inspect& inspect);
// `absences` is carried from each call to the next.
Coverage read_coverage(const ClusterView& view, const AgentSettings& settings, const fs::path& pods_root,
                       Absences& absences);
// With no help from the agent, which may be away. It takes kStatusLag if a container is absent.
Coverage survey_node(const AgentSettings& settings);

// In Prometheus' text format.
std::string coverage_metrics(const Coverage& coverage);

}  // namespace postern::kubernetes
