// Looks at every thread and socket of a cgroup that someone else made, for what postern could not hold.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "agent/core/datapath/socket/socket_search.hpp"
#include "agent/core/files/secret_file.hpp"
#include "agent/core/survey/risk.hpp"
#include "agent/core/survey/surroundings.hpp"

namespace postern {

// What a workload's powers are judged against.
struct PowerCriteria {
  bool family_guard = false;
  fs::path secrets;  // the agent's private folder
  fs::path fingerprint_key;
  std::map<std::string, SecretFile> files;  // those that the sandbox's own secrets came from
  std::uint64_t user_namespace = 0;         // the agent's
  std::vector<Surroundings::Access> daemons;
  std::vector<Surroundings::Access> ancestors;  // the cgroups above the sandbox's
  std::uint64_t network_owner = 0;              // the user namespace that owns the sandbox's network
};

// What one survey is to do. It owns all that it needs, since it is handed to a thread.
struct SurveyRequest {
  Cgroup cgroup;
  fs::path cgroup_name;
  pid_t caller = 0;  // is left out: a unit may enrol itself from a privileged command
  pid_t init = 0;    // a container's first process: until it calls exec, only its main thread counts
  // The number of a network namespace to find, or 0 for the one that all threads share.
  std::optional<std::uint64_t> network_namespace;
  std::optional<PowerCriteria> powers;
  // The stale connections that it finds are reset if the policy has cut them, so that their owners do not
  // hang while the floor drops their packets.
  std::optional<SocketSearch> sockets;
  bool claims = false;  // the programs are attached: give sockets from before enrolment their records
};

struct Survey {
  std::vector<Finding> findings;  // of every thread, so a risk may come many times
  Descriptor network_namespace;   // empty if no thread is in the one that was asked for
  std::chrono::nanoseconds elapsed{};
};

// It takes as long as the workload makes it, so it must not run on the event loop unless `threads` is empty.
// Throws Error if anything could not be read.
Survey survey_workload(SurveyRequest& request, std::vector<pid_t> threads, const std::stop_token& stop);
// The network namespace numbered `wanted`, if one of `threads` is in it.
Descriptor find_namespace(const std::vector<pid_t>& threads, std::uint64_t wanted);

}  // namespace postern
