// The agent's settings. `postern agent` reads them, and hands them to the manager, and a part to the core.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "agent/core/files/run_folder.hpp"
#include "agent/manager/lifecycle/settings.hpp"
#include "common/host/log.hpp"

namespace postern {

constexpr const char* kDefaultStateDirectory = "/run/postern";
constexpr std::uint16_t kMetricsPort = 9464;

struct KubernetesSettings {
  fs::path kubelet_directory = "/var/lib/kubelet";
  Endpoint listen = Endpoint::parse("0.0.0.0", kMetricsPort).value();
  std::vector<std::string>
      runtime_classes;  // those that share the host's network stack; pods of any other are gated
  std::vector<std::string> kata_classes;
  bool gate_pods_with_no_class = false;
  std::vector<fs::path> allow_host_paths;
  // Each is a name, or a prefix and a star. The chart's admission policies have the same defaults.
  std::vector<std::string> device_resources{"nvidia.com/gpu", "nvidia.com/gpu.shared", "nvidia.com/mig-*",
                                            "amd.com/gpu", "gpu.intel.com/*"};
  std::vector<std::string> device_classes{"gpu.nvidia.com", "mig.nvidia.com", "gpu.amd.com", "gpu.intel.com"};
  std::vector<std::string> seccomp_profiles;  // the Localhost profiles that stop vsock, beside postern's
  bool watch_nodes = true;                    // else it learns only its own node's ranges
  std::vector<Endpoint> cluster_dns;          // none: the agent's own
  std::string cluster_domain;                 // none: the agent's own
  fs::path node_resolv_conf;                  // on the host
  fs::path cgroup_root;
  std::chrono::seconds republish_limit{300};
  std::string namespace_label = "postern.dev/sandboxes=required";
  std::string daemon_set;  // the agent's own, as NAMESPACE/NAME
  std::string api_server;
  fs::path service_account_directory = "/var/run/secrets/kubernetes.io/serviceaccount";
};

struct AgentSettings {
  NodeSettings node{.state_directory = kDefaultStateDirectory};
  fs::path socket;
  fs::path audit;  // beside standard output
  Rotation rotation;
  std::optional<std::uint64_t> sandbox_budget;  // bytes of log
  Retention run_records{.max_bytes = std::uint64_t{1} << 30U};
  fs::path signing_key;
  Secret signing_key_pem;  // the manager cannot read that file
  Secret fingerprint_key;
  std::optional<Endpoint> metrics;
  std::optional<KubernetesSettings> kubernetes;
  LogLevel log_level = LogLevel::info;
  std::chrono::seconds lock_wait{10};  // for an earlier agent to leave
};

fs::path socket_of(const AgentSettings& settings);
CoreSettings::Kubernetes core_settings(const KubernetesSettings& cluster);
CoreSettings core_settings(const AgentSettings& settings);

Secret encode(const AgentSettings& settings);
AgentSettings decode_agent_settings(std::string_view text);

}  // namespace postern
