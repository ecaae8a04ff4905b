#include "agent/core/pods/node_setup.hpp"

#include <sys/stat.h>

#include "agent/core/pods/seccomp_profile.hpp"
#include "common/error.hpp"
#include "common/host/network_namespace.hpp"
#include "kube-client/names.hpp"

namespace postern::kubernetes {
namespace {

// Otherwise pins and workers would end with the agent's container, and every sandbox be set free.
void require_host_view(const CoreSettings& node) {
  if (std::getenv("KUBERNETES_SERVICE_HOST") == nullptr) return;
  if (namespace_number("/proc/1/ns/mnt") == namespace_number("/proc/self/ns/mnt"))
    throw Error("the agent's pod needs hostPID: true");
  for (const fs::path& directory : {node.pin_directory, private_directory(node)}) {
    struct stat own{};
    struct stat host{};
    if (::stat(directory.c_str(), &own) == 0 &&
        ::stat(("/proc/1/root" + directory.native()).c_str(), &host) == 0 && own.st_dev == host.st_dev)
      continue;
    throw Error(
        "the host does not see what is mounted at {}, so it would not outlive this pod: mount the host's "
        "folder at the same path, with mountPropagation: Bidirectional",
        directory.native());
  }
}

}  // namespace

void set_up_node(const CoreSettings& settings) {
  require_host_view(settings);
  const fs::path profile = settings.kubernetes->kubelet_directory / "seccomp" / kube::kSeccompProfile;
  make_directory(profile.parent_path(), 0755);
  update_file(profile, kSeccompProfileText, 0644);
}

std::vector<fs::path> csi_sockets(const fs::path& kubelet) {
  const fs::path registry = kubelet / "plugins_registry";
  if (!fs::is_directory(registry))
    throw Error("there is no {}: set kubernetes.kubeletDirectory to the kubelet's --root-dir",
                registry.native());
  make_directory(kubelet / "plugins" / kube::kDriverName, 0700);
  return {kubelet / "plugins" / kube::kDriverName / "csi.sock",
          registry / fmt::format("{}-reg.sock", kube::kDriverName)};
}

}  // namespace postern::kubernetes
