// What is said of the pods that should be sandboxes.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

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

}  // namespace postern::kubernetes
