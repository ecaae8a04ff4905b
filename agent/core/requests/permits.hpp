// The paths that the manager may name: a cgroup to hold, a secret's file, a network namespace.
//
// The control socket's front grants them for as long as root's request is open. Those that a sandbox goes on
// using are then noted on its cgroup, where they outlive the agent.
#pragma once

#include <map>

#include "agent/core/settings.hpp"
#include "common/host/cgroup.hpp"

namespace postern::core {

class Permits {
 public:
  explicit Permits(const CoreSettings& settings);

  // Returns the number under which to withdraw them.
  std::uint64_t grant(const std::optional<fs::path>& cgroup, std::vector<fs::path> files);
  void withdraw(std::uint64_t grant) { granted_.erase(grant); }

  // The rest are no requests.

  void withdraw_all() { granted_.clear(); }
  bool allows(const Cgroup& sandbox, const fs::path& path) const;
  // Throws Error unless it allows it.
  void require(const Cgroup& sandbox, const fs::path& path) const;
  // Notes the cgroup's own path and `paths`, in place of the earlier ones. The caller has checked them.
  void note(const Cgroup& sandbox, const std::vector<fs::path>& paths) const;
  // Notes the cgroup's own path, unless it has a note.
  void note_if_new(const Cgroup& sandbox) const;
  void forget(const Cgroup& sandbox) const;

 private:
  bool is_run_;
  std::string note_name_;  // each agent of a machine has its own
  std::uint64_t last_grant_ = 0;
  std::map<std::uint64_t, std::vector<fs::path>> granted_;
};

}  // namespace postern::core
