// Finds the cgroups that a runtime has made for a pod outside the kubelet's tree, as containerd does when the
// kubelet uses the systemd cgroup driver and it does not.
#pragma once

#include "common/host/cgroup.hpp"

namespace postern::kubernetes {

class MisplacedCgroups {
 public:
  // Looks through the hierarchy at `mount`, except below `skipped`, which must hold the kubelet's top cgroup.
  // So no workload can make one that counts. Nor can a user with a delegated cgroup.
  MisplacedCgroups(fs::path mount, std::vector<fs::path> skipped);

  void refresh();
  // Those of the last look that have processes, or are about to.
  std::vector<Cgroup> of(std::string_view uid) const;

 private:
  void search(const fs::path& directory, int depth);

  fs::path mount_;
  std::vector<fs::path> skipped_;
  std::vector<fs::path> found_;
};

// The cause and its fix.
std::string explain_misplaced(const Cgroup& cgroup);

}  // namespace postern::kubernetes
