// Finds the API server and the caller's credentials, where kubectl would.
#pragma once

#include <functional>
#include <optional>

#include "common/host/files.hpp"
#include "kube-client/client.hpp"
#include "postern/driver.hpp"

namespace postern::harness {

struct CredentialPlugin {
  std::vector<std::string> command;
  std::vector<std::string> variables;  // NAME=VALUE
  std::string api_version;
  std::string install_hint;
  bool wants_cluster = false;
};

struct ClusterAccess {
  kube::Server server;  // with no source of credentials
  kube::Credentials fixed;
  std::string namespace_name;
  fs::path token_file;
  std::optional<CredentialPlugin> plugin;

  // Reads the token's file again, or runs the plugin.
  Async<kube::Credentials> log_in() const;
};

struct KubeconfigFile {
  fs::path path;
  std::string text;
};

// `read` fetches the certificates and keys that the files name. An empty `context` means the current one.
ClusterAccess parse_kubeconfigs(const std::vector<KubeconfigFile>& files, const std::string& context,
                                const std::function<std::string(const fs::path&)>& read);

// Throws Error, with the file and line.
ClusterAccess find_cluster(const KubernetesOptions& options);

}  // namespace postern::harness
