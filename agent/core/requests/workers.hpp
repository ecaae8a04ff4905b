// Starts, finds and kills workers. Each has a lane: a cgroup below its sandbox's worker cgroup, which is all
// that the manager can name.
#pragma once

#include "agent/core/settings.hpp"
#include "agent/core/workers/worker_template.hpp"

namespace postern::core {

struct Lane {
  bool exists = false;
  std::optional<pid_t> worker;
};

// As in SpawnDescriptor.
struct WorkerDescriptors {
  Descriptor dial_namespace;
  Descriptor state_file;
  Descriptor control;
  std::vector<Descriptor> listeners;
};

class Workers {
 public:
  Workers(EventLoop& loop, const CoreSettings& settings)
      : cgroup_(settings.worker_cgroup), template_(loop, !settings.is_run) {}

  // The lane exists on return, so that a later kill() finds it.
  Async<> spawn(Spawn order, WorkerDescriptors given);
  Lane find(std::uint64_t sandbox, std::uint32_t lane) const;
  // Whether the lane has a worker that runs another program than today's.
  bool is_outdated(std::uint64_t sandbox, std::uint32_t lane);
  void limit_memory(std::uint64_t sandbox, std::uint32_t mib) const;
  bool has_memory_controller() const;
  // Does not wait. False if there is no such lane.
  bool kill(std::uint64_t sandbox, std::uint32_t lane) const;
  // Removes the lane. False if its worker has not ended yet.
  bool reap(std::uint64_t sandbox, std::uint32_t lane) const;

  // This is no request.
  fs::path cgroup_of(std::uint64_t sandbox) const { return cgroup_ / std::to_string(sandbox); }

 private:
  fs::path lane_cgroup(std::uint64_t sandbox, std::uint32_t lane) const;

  fs::path cgroup_;
  WorkerTemplate template_;
};

}  // namespace postern::core
