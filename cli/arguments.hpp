// Puts the commands together, and turns the outcome of the chosen one into an exit status.
#pragma once

namespace postern {

struct ClusterCommands;

// As with env(1): `run` itself failed, and the command never started.
constexpr int kOwnFailure = 125;

// Runs the command that the arguments name, and returns the exit status. Without `cluster`, a command
// that needs it is handed over to postern-kubernetes.
int dispatch(int argc, char** argv, const ClusterCommands* cluster = nullptr);

}  // namespace postern
