// The facts about the node that every workload is judged against.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "common/host/files.hpp"

namespace postern {

// Each fact is read once, so an object serves a few checks in a row and is then dropped.
class Surroundings {
 public:
  struct Access {
    fs::path path;
    uid_t owner = 0;
    gid_t group = 0;
    mode_t mode = 0;
  };

  Surroundings();

  // The agent's own.
  std::uint64_t user_namespace() const { return user_namespace_; }
  // The sockets of daemons that resolve names, or run containers, for whoever asks.
  const std::vector<Access>& daemons() const { return daemons_; }
  // A cgroup's directory and those above it, nearest first, each with the access to its cgroup.procs.
  const std::vector<Access>& cgroups_from(const fs::path& directory);

 private:
  std::uint64_t user_namespace_;
  std::vector<Access> daemons_;
  std::map<std::string, std::vector<Access>> cgroups_;  // by directory
};

}  // namespace postern
