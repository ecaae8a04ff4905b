// The flags that `run`, `sandbox add` and `sandbox update` share, and what they mean.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/manager/lifecycle/settings.hpp"

namespace postern {

struct SandboxFlags {
  std::optional<std::string> name;
  std::optional<std::string> cgroup;
  std::optional<std::string> network_namespace;
  std::optional<std::string> run_id;
  std::vector<std::string> policies;
  std::vector<std::string> secrets;
  std::vector<std::string> parameters;
  std::vector<std::string> upstream_authorities;
  std::vector<std::string> resolvers;
  std::vector<std::string> allow_addresses;
  std::vector<std::string> accepted_risks;
  std::vector<std::string> limits;
};

// Of `run`, `task run` and `agent`.
struct ProxyFlags {
  std::optional<std::string> url;
  std::optional<std::string> login;
  std::vector<std::string> exceptions;
  std::vector<std::string> authorities;
  bool resolves = false;
};

// A URL starts afresh, so that one proxy's login never goes to another.
ProxySettings read_proxy_flags(const ProxyFlags& flags, ProxySettings settings = {});

// Of `run` alone: nothing else may name a command.
struct SecretCommands {
  std::map<std::string, std::string> texts;  // by the secret's name
  unsigned refresh_seconds = 300;            // 0 for never
  unsigned timeout_seconds = 60;
};

// Moves each NAME=command:TEXT out of the arguments of --secret.
std::map<std::string, std::string> take_secret_commands(std::vector<std::string>& arguments);

struct ReadFlags {
  SandboxSettings settings;
  std::vector<fs::path> secret_files;
};

// Reads the files and variables that the flags name. The agent is sent their content, and reads only a
// secret's file again.
ReadFlags read_flags(const SandboxFlags& flags);
// Each is NAME=VALUE.
Parameters read_assignments(const std::vector<std::string>& arguments, std::string_view flag);

}  // namespace postern
