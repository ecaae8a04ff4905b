// Looks at the processes of a cgroup that someone else made, for what postern could not hold.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "agent/credentials/secret_file.hpp"
#include "agent/datapath/enforcement.hpp"
#include "agent/sandbox/risk.hpp"
#include "agent/sandbox/surroundings.hpp"

namespace postern {

// A sandbox can have any number of these, and the agent only so much time.
struct Effort {
  std::size_t processes = 0;
  std::size_t descriptors = 0;
};

constexpr Effort kThorough{.processes = 32768, .descriptors = 262144};
constexpr Effort kRoutine{.processes = 256, .descriptors = 2048};

struct Workload {
  const Cgroup& cgroup;
  std::vector<pid_t> processes;

  // `caller` is left out: a unit may enrol itself from a privileged ExecStartPre.
  static Workload of(const Cgroup& cgroup, Effort effort, pid_t caller = 0);

  // At most one finding for each risk. `network_namespace` is the sandbox's, `secrets` the agent's private
  // folder, and `files` those that the sandbox's own secrets came from.
  std::vector<Finding> find_powers(bool family_guard, int network_namespace, const fs::path& secrets,
                                   const std::map<std::string, SecretFile>& files) const;
  std::vector<Finding> find_powers(bool family_guard, int network_namespace, const fs::path& secrets,
                                   const std::map<std::string, SecretFile>& files, Surroundings& node) const;
  // Needs the programs attached. It also gives sockets from before enrolment their records.
  std::vector<Finding> claim_sockets(const Enforcement& enforcement, Effort effort) const;
  // Resets the TCP connections that the floor has begun to drop, so that their owners do not hang.
  void reset_connections(const Enforcement& enforcement, const Matcher& matcher) const;
  // A process's network namespace: the one numbered `wanted`, or with 0, the one that they all share.
  // Empty if there is no such process.
  Descriptor find_network_namespace(std::uint64_t wanted) const;
};

}  // namespace postern
