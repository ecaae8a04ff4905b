// The directory and the cgroup of one `postern run`, and the sweeping of those that killed runs left.
#pragma once

#include "agent/manager/lifecycle/settings.hpp"

namespace postern {

constexpr const char* kRunsDirectory = "/run/postern-runs";

// Where each run of this machine keeps its things.
std::vector<NodeSettings> present_runs();

// A run is alive for as long as it holds the lock on its directory.
class RunDirectory {
 public:
  RunDirectory();
  RunDirectory(const RunDirectory&) = delete;
  RunDirectory& operator=(const RunDirectory&) = delete;
  // Kills what is in the run's cgroups, and removes everything but what an unfinished log needs.
  ~RunDirectory();

  const fs::path& path() const { return path_; }
  fs::path sandbox_cgroup() const { return cgroup_ / "sandbox"; }
  // With the paths filled in.
  NodeSettings node_settings() const;

 private:
  fs::path path_;
  fs::path cgroup_;
  Descriptor lock_;
};

}  // namespace postern
