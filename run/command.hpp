// Starts the sandboxed command and stands in for it: whoever signals or waits for postern finds what they
// would find with `env`.
#pragma once

#include <array>
#include <optional>

#include "common/async/event_loop.hpp"
#include "common/host/cgroup.hpp"
#include "common/host/signals.hpp"
#include "run/launch.hpp"

namespace postern {

struct Outcome {
  int wait_status = 0;
  int exec_error = 0;  // the errno, if the command could not be executed
  std::string lost;    // names what was written to the private folders
};

// How the command's standard files differ from postern's.
struct StandardFiles {
  std::array<Descriptor, 3> replacements;
  Descriptor terminal_to_leave;  // so that /dev/tty does not lead to it
};

// Starts the sandbox's first process, which sends its notices to `socket`. The caller must wait for it.
pid_t start_init(const Launch& launch, const Cgroup& cgroup, const Descriptor& network_namespace, int socket,
                 const StandardFiles& files = {});

// Runs the loop until the command has ended and its sandbox is empty. `signals` has every signal. Throws
// Error if the command was never started.
Outcome run_command(EventLoop& loop, Signals& signals, Launch launch, const Cgroup& cgroup,
                    const Descriptor& network_namespace, StandardFiles files);

}  // namespace postern
