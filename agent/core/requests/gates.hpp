// Follows a gated pod's runtime as it makes a sandbox, and opens the gate only if that sandbox is held.
#pragma once

#include "agent/core/requests/kernel.hpp"

namespace postern::core {

struct GatedRuntime {
  bool is_settled = false;  // the gate is open, or the pod has no process
  // The rest is empty until the runtime has made a sandbox.
  Descriptor network_namespace;
  bool has_link = false;  // its device was read while it had its addresses
  bool has_v4 = false;
  bool is_bound = false;
  bool has_programs = false;  // none is missing from the device that is bound
};

class Gates {
 public:
  Gates(const CoreSettings& settings, const Pods& pods, Kernel& kernel)
      : settings_(settings), pods_(pods), kernel_(kernel) {}

  GatedRuntime follow(const std::string& uid, std::uint64_t sandbox, bool host_users, bool shuts_first) const;
  // For the sandbox that follow() last found. False if that has ended, or lacks any of its programs.
  bool open(const std::string& uid, std::uint64_t sandbox) const;

 private:
  // Null unless the sandbox is the pod's present cgroup, and has a stack.
  HeldSandbox* find(const std::string& uid, std::uint64_t sandbox) const;

  const CoreSettings& settings_;
  const Pods& pods_;
  Kernel& kernel_;
};

}  // namespace postern::core
