// A run's hold on the paths that its sandbox can write: surveyed before the command, and finished after it.
#pragma once

#include <map>
#include <optional>

#include "run/keeper.hpp"
#include "run/view.hpp"
#include "run/workspace_journal.hpp"

namespace postern {

struct WorkspaceRequest {
  User user;
  std::vector<gid_t> groups;
  fs::path cgroup;
  std::vector<fs::path> logs;
  std::vector<fs::path> secret_files;
  std::map<fs::path, std::string> policies;  // each file, with what this run read from it
};

class Workspace {
 public:
  // Finishes what crashed runs left, and starts the survey, which goes on while the sandbox is made.
  Workspace(const WorkspaceRequest& request, const View& view, const Secrets& secrets);
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  // Brings the work back, and prints what the user should know.
  ~Workspace() { await_surveyor(); }

  // Throws Error if the sandbox must not start.
  workspace::Survey take_survey();

 private:
  int await_surveyor();

  Descriptor journal_;
  std::optional<Keeper> keeper_;
  pid_t surveyor_ = 0;
};

}  // namespace postern
