// One process of a sandbox, which is followed to tell whether the workload has moved to another cgroup.
#pragma once

#include <string>

#include "common/host/cgroup.hpp"

namespace postern {

class Witness {
 public:
  // Keeps its process for as long as that lives. The first is `init`, unless that is 0. Returns trouble().
  std::string follow(const Cgroup& cgroup, pid_t init);
  // Empty unless the process lives outside its cgroup.
  std::string trouble() const { return trouble_at(place()); }

 private:
  std::string trouble_at(const fs::path& now) const;
  // Empty once the process has ended.
  fs::path place() const;

  pid_t pid_ = 0;
  Descriptor folder_;  // in /proc; unlike the ID, it never passes to another process
  fs::path home_;
};

}  // namespace postern
