// `postern run`: one command in a sandbox of its own, with no daemon.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "agent/manager/lifecycle/settings.hpp"
#include "run/flags.hpp"

namespace postern {

struct Held;

struct RunRequest {
  SandboxSettings settings;
  std::vector<fs::path> secret_files;
  std::vector<fs::path> policy_files;  // the policies and ceilings, and the operator's certificates
  std::vector<PolicyFile> ceilings;
  // A postern.yaml and its bytes, if the caller's approval chose it. Such a run keeps a record by default.
  std::optional<std::pair<fs::path, std::string>> approved_policy;
  std::optional<fs::path> workspace;
  std::vector<fs::path> read_only;
  std::vector<fs::path> writable;
  std::vector<std::string> environment;
  std::optional<fs::path> audit;
  std::vector<std::string> command;
  ProxySettings proxy;
  SecretCommands secret_commands;
  std::optional<std::string> user;
  std::optional<std::string> home;     // the name of one to keep
  std::vector<std::string> published;  // ports
  SyntheticRanges synthetic;
  std::optional<fs::path> signing_key;
  unsigned audit_mib = 0;  // the sandbox's budget of log; 0 for the default
  bool audit_arguments = false;
  bool accept_policy = false;  // though it changed while a sandbox could write it
  bool quiet = false;          // no summary of denials and lost files
  int audit_copy = -1;         // a file that gets the records too
  // Takes the place of the command and the workspace. The sandbox ends when it returns; it must not throw.
  std::function<void(Held&)> hold;
};

// Returns the command's exit status, or ends the process with the signal that ended the command. Throws
// Error if the command was never started.
int run_sandboxed(RunRequest request);

}  // namespace postern
