// Asks the kernel, and not the agent, what it enforces on a cgroup.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "agent/core/settings.hpp"
#include "common/host/cgroup.hpp"

namespace postern::kubernetes {

struct KernelView {
  std::uint64_t cgroup = 0;
  bool populated = false;
  std::size_t programs = 0;
  std::vector<std::string> missing;  // the hooks that have none of postern's
  bool family_guard = false;
  bool open = false;  // it has a policy's rules, and is not closed
  bool worker = false;
  // The rest is for pods, and read_kernel_view() leaves it empty.
  bool is_gated = false;
  std::string device;               // by which a gated pod is held
  std::string bypass;               // how its traffic would go round the programs
  std::string unproven;             // what may turn out to be a bypass
  std::vector<std::string> absent;  // the containers that are said to run, and have no process
};

// Of those that a sandbox needs.
std::vector<std::string> missing_hooks(const std::set<std::uint32_t>& attach_types);
KernelView read_kernel_view(const CoreSettings& node, const Cgroup& cgroup);

}  // namespace postern::kubernetes
