#include "agent/manager/pods/seccomp.hpp"

#include <algorithm>

#include "common/words.hpp"
#include "kube-client/names.hpp"

namespace postern::kubernetes {

// No runtime's default profile will do. Those of containerd (from 1.7), Docker and CRI-O refuse one value of
// socket()'s 64-bit argument, of which the kernel reads only 32 bits. They also allow socketcall(), whose
// arguments seccomp cannot see, and which any x86-64 process can call.
std::string why_vsock_is_open(const Container& container, const KubernetesSettings& settings) {
  std::string cause = "has no seccomp profile";
  if (container.seccomp == "RuntimeDefault") {
    cause = "has the runtime's default seccomp profile, which does not stop vsock";
  } else if (container.seccomp == "Localhost") {
    const std::string& name = container.localhost_profile;
    if (name == kube::kSeccompProfile || std::ranges::count(settings.seccomp_profiles, name) > 0) return "";
    cause =
        fmt::format("has the seccomp profile {}, which is not among the node's seccompProfiles", quote(name));
  }
  return fmt::format(
      "{}, and this node's kernel cannot refuse it vsock: set seccompProfile to {{type: Localhost, "
      "localhostProfile: {}}}",
      cause, kube::kSeccompProfile);
}

}  // namespace postern::kubernetes
