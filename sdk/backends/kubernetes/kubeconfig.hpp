// Finds the API server and the caller's credentials, where kubectl would.
#pragma once

#include <optional>

#include "common/host/files.hpp"
#include "postern/driver.hpp"

namespace postern::harness {

struct WebAddress {
  std::string host;  // without brackets
  std::string port;
  std::string prefix;  // empty, or with a slash first and none last

  std::string authority() const;
};

struct Login {
  std::string token;
  std::string certificate;  // PEM
  std::string key;
};

struct CredentialPlugin {
  std::vector<std::string> command;
  std::vector<std::string> variables;  // NAME=VALUE
  std::string api_version;
  std::string install_hint;
  bool wants_cluster = false;
};

struct ClusterAccess {
  std::string url;
  WebAddress server;
  std::optional<WebAddress> proxy;
  std::string server_name;  // what its certificate must name
  std::string authorities;  // PEM; empty for the machine's own
  std::string namespace_name;
  Login fixed;
  fs::path token_file;
  std::optional<CredentialPlugin> plugin;
  std::vector<std::pair<std::string, std::string>> impersonation;  // headers

  // Reads the token's file again, or runs the plugin.
  Login log_in() const;
};

// Throws Error, with the file and line.
ClusterAccess find_cluster(const KubernetesOptions& options);

}  // namespace postern::harness
