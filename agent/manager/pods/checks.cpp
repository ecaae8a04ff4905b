#include "agent/manager/pods/checks.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "agent/manager/pods/devices.hpp"
#include "agent/manager/pods/seccomp.hpp"
#include "common/words.hpp"

namespace postern::kubernetes {
namespace {

// Those of the baseline Pod Security Standard, three that touch only scheduling and memory, and NET_RAW,
// which is judged apart.
constexpr auto kHarmless =
    std::to_array<std::string_view>({"audit_write", "chown", "dac_override", "fowner", "fsetid", "kill",
                                     "mknod", "net_bind_service", "setfcap", "setgid", "setpcap", "setuid",
                                     "sys_chroot", "ipc_lock", "sys_nice", "sys_resource", "net_raw"});

constexpr auto kMeshContainers =
    std::to_array<std::string_view>({"istio-proxy", "istio-init", "istio-validation", "linkerd-proxy",
                                     "linkerd-init", "consul-dataplane", "envoy-sidecar", "kuma-sidecar"});

// With no value, any counts.
constexpr auto kMeshAnnotations = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{"sidecar.istio.io/status", ""},
     {"linkerd.io/proxy-version", ""},
     {"consul.hashicorp.com/connect-inject-status", ""},
     {"kuma.io/sidecar-injected", ""},
     {"ambient.istio.io/redirection", "enabled"}});

// Others can change how the runtime wires the pod, or run code in its guest before any container. GKE adds
// the two kinds of gVisor's.
bool is_refused_when_gated(std::string_view annotation) {
  constexpr std::string_view kHypervisor = "io.katacontainers.config.hypervisor.";
  if (annotation.starts_with(kHypervisor))
    return annotation.substr(kHypervisor.size()) != "default_vcpus" &&
           annotation.substr(kHypervisor.size()) != "default_memory";
  return annotation.starts_with("io.katacontainers.") ||
         (annotation.starts_with("dev.gvisor.") && !annotation.starts_with("dev.gvisor.spec.mount.") &&
          !annotation.starts_with("dev.gvisor.internal.seccomp."));
}

bool among(const auto& list, const auto& item) {
  return std::ranges::find(list, item) != list.end();
}

std::string added_name(std::string_view capability) {
  const std::string name = to_lower(capability);
  return name.starts_with("cap_") ? name.substr(4) : name;
}

bool keeps_net_raw(const Container& container) {
  // containerd ignores a name that has the prefix CAP_, so such a drop does not count.
  const auto drops = [](const std::string& name) {
    return to_lower(name) == "all" || to_lower(name) == "net_raw";
  };
  return std::ranges::none_of(container.dropped, drops) ||
         std::ranges::count(container.added, "net_raw", added_name) > 0;
}

void check_container(const Container& container, const NodeSettings& node, bool family_guard, bool is_gated,
                     std::vector<std::string>& causes) {
  const auto refuse = [&](std::string_view cause) {
    causes.push_back(fmt::format("the container {} {}", container.name, cause));
  };
  if (container.privileged) refuse("is privileged");
  for (const std::string& capability : container.added) {
    if (!among(kHarmless, added_name(capability)))
      refuse(fmt::format("adds the capability {}", quote(capability)));
  }
  if (among(kMeshContainers, container.name))
    refuse("belongs to a service mesh, which would capture the worker's connections");
  if (is_gated && !container.mounts_whole_volume)
    refuse(
        "must mount the postern volume, with no subPath: under gVisor or Kata, only that holds back its "
        "start");
  if (family_guard || is_gated) return;
  if (keeps_net_raw(container) && !among(node.accepted_risks, Risk::packet_sockets))
    refuse(
        "has NET_RAW, and this node's kernel cannot refuse it packet sockets: set capabilities.drop to "
        "[ALL]");
}

bool began_with_profile_of(const Pod& pod, const Container& container) {
  if (container.seccomp != "RuntimeDefault" && container.seccomp != "Localhost") return false;
  return std::ranges::any_of(pod.containers, [&](const Container& first) {
    return !first.ephemeral && first.seccomp == container.seccomp &&
           first.localhost_profile == container.localhost_profile;
  });
}

bool is_annotated(const Pod& pod, std::string_view name, std::string_view value) {
  const auto found = pod.annotations.find(std::string(name));
  return found != pod.annotations.end() && (value.empty() || found->second == value);
}

std::string list_causes(const Pod& pod, const AgentSettings& settings, bool family_guard, bool is_gated,
                        bool admitted) {
  const KubernetesSettings& cluster = *settings.kubernetes;
  std::vector<std::string> causes;
  if (!admitted) causes = find_unlisted_devices(pod, cluster);
  if (pod.host_network) causes.emplace_back("it has hostNetwork");
  if (pod.host_pids) causes.emplace_back("it has hostPID");
  if (pod.host_ipc) causes.emplace_back("it has hostIPC");
  if (pod.volumes > 1) causes.emplace_back("it has several postern volumes, and can have only one policy");
  for (const std::string& path : pod.host_paths) {
    // A path below a listed one could be a link that another pod has planted there.
    if (!among(cluster.allow_host_paths, (fs::path(path) / "").lexically_normal().parent_path()))
      causes.push_back(
          fmt::format("it has the hostPath {}, which is not among the node's allowHostPaths", quote(path)));
  }
  for (const auto& [name, value] : pod.annotations) {
    if (is_gated && is_refused_when_gated(name))
      causes.push_back(fmt::format("the annotation {} could change how its runtime wires it", quote(name)));
  }
  if (!is_gated && !pod.runtime_class.empty() && !among(cluster.runtime_classes, pod.runtime_class)) {
    causes.push_back(
        fmt::format("its runtime class {} is not among the node's runtimeClasses, those that share the "
                    "host's network stack",
                    quote(pod.runtime_class)));
  }
  if (is_annotated(pod, "io.kubernetes.cri.untrusted-workload", "true"))
    causes.emplace_back(
        "the annotation io.kubernetes.cri.untrusted-workload picks an unknown runtime: use runtimeClassName");
  for (const auto& [name, value] : kMeshAnnotations) {
    if (is_annotated(pod, name, value))
      causes.push_back(
          fmt::format("it is in a service mesh ({}), which would capture the worker's connections", name));
  }
  const bool needs_seccomp =
      !family_guard && !is_gated && !among(settings.node.accepted_risks, Risk::socket_families);
  for (const Container& container : pod.containers) {
    check_container(container, settings.node, family_guard, is_gated, causes);
    if (!needs_seccomp || (admitted && began_with_profile_of(pod, container))) continue;
    if (const std::string cause = why_vsock_is_open(container, cluster); !cause.empty())
      causes.push_back(fmt::format("the container {} {}", container.name, cause));
  }
  return fmt::format("{}", fmt::join(causes, "; "));
}

}  // namespace

std::optional<Stack> stack_of(const Pod& pod, const KubernetesSettings& cluster) {
  if (pod.runtime_class.empty() ? !cluster.gate_pods_with_no_class
                                : among(cluster.runtime_classes, pod.runtime_class))
    return std::nullopt;
  return among(cluster.kata_classes, pod.runtime_class) ? Stack::kata : Stack::gvisor;
}

std::string why_not_holdable(const Pod& pod, const AgentSettings& settings, bool family_guard,
                             bool is_gated) {
  return list_causes(pod, settings, family_guard, is_gated, false);
}

std::string why_to_deny(const Pod& pod, const AgentSettings& settings, bool family_guard, bool is_gated) {
  return list_causes(pod, settings, family_guard, is_gated, true);
}

}  // namespace postern::kubernetes
