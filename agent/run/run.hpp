// `postern run`: one command in a sandbox of its own, with no daemon.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/sandbox/settings.hpp"

namespace postern {

struct RunRequest {
  SandboxSettings settings;
  std::vector<fs::path> secret_files;
  std::vector<fs::path> policy_files;  // the policy, and the operator's certificates
  std::optional<fs::path> workspace;
  std::vector<fs::path> read_only;
  std::vector<fs::path> writable;
  std::vector<std::string> environment;
  std::optional<fs::path> audit;
  std::vector<std::string> command;
  ProxySettings proxy;
  std::optional<fs::path> signing_key;
  bool quiet = false;  // no summary of denials
};

// Returns the command's exit status, or ends the process with the signal that ended the command. Throws
// Error if the command was never started.
int run_sandboxed(RunRequest request);

}  // namespace postern
