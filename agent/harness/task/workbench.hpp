// A private folder on this machine, and git for what is done there.
//
// git runs with no settings but postern's, and only in repositories that it has just made. A sandbox's files
// reach it as bytes on its standard input. It runs under an L1 driver, which removes the folder however the
// caller ends.
#pragma once

#include <set>

#include "agent/harness/task/tree.hpp"
#include "postern/task.hpp"

namespace postern::harness {

struct Change {
  std::string path;
  const TreeFile* before = nullptr;
  const TreeFile* after = nullptr;
  std::string objection;
};

// Checks out one commit in the current folder, and prints its name. The same on every backend.
std::vector<std::string> fetch_command(const std::string& source, const Repository& repository);

class Workbench {
 public:
  Workbench(const std::string& program, std::chrono::seconds lifetime, std::chrono::seconds step_limit);

  fs::path checkout() const { return folder_ / "checkout"; }
  fs::path spool() const { return folder_ / "spool"; }

  // Fills checkout() from a repository with a path. Returns the commit, if it has one.
  std::string copy_in(const Repository& repository);
  // Those of `paths` that the .gitignore files of `tree` leave out.
  std::set<std::string> ignored(const Tree& tree, const std::vector<std::string>& paths);
  std::string patch(const std::vector<Change>& changes);

 private:
  std::string git(Invocation invocation, std::string_view action);

  std::unique_ptr<Driver> driver_;
  fs::path folder_;
  std::chrono::seconds step_limit_;
};

}  // namespace postern::harness
