// The command line's grammar.
#pragma once

namespace postern {

// As with env(1): `run` itself failed, and the command never started.
constexpr int kOwnFailure = 125;

// Runs the command that the arguments name, and returns the exit status.
int dispatch(int argc, char** argv);

}  // namespace postern
