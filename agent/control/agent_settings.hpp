// The agent's settings, and the file that holds them.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "agent/audit/audit_file.hpp"
#include "agent/sandbox/settings.hpp"

namespace postern {

constexpr const char* kDefaultSettingsFile = "/etc/postern/agent.yaml";
constexpr const char* kDefaultStateDirectory = "/run/postern";
constexpr std::uint16_t kMetricsPort = 9464;

struct KubernetesSettings {
  fs::path kubelet_directory = "/var/lib/kubelet";
  Endpoint listen = Endpoint::parse("0.0.0.0", kMetricsPort).value();
  std::vector<std::string> runtime_classes;  // those that share the host's network stack
  std::vector<fs::path> allow_host_paths;
  std::vector<Endpoint> cluster_dns;  // none: the agent's own
  std::string cluster_domain;         // none: the agent's own
  fs::path node_resolv_conf;          // on the host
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
  fs::path signing_key;
  std::optional<Endpoint> metrics;
  std::optional<KubernetesSettings> kubernetes;
};

// Relative paths in it are relative to `folder`.
AgentSettings parse_agent_settings(std::string_view text, std::string_view source, const fs::path& folder);
// With no `file`, the default one if it exists.
AgentSettings read_agent_settings(const std::optional<fs::path>& file);
// Fills in what depends on the machine, and on the state directory.
void complete(AgentSettings& settings);
fs::path socket_of(const AgentSettings& settings);

}  // namespace postern
