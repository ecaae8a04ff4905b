// A private folder on this machine, and git for what is done there.
//
// git runs with no settings but postern's, and only in repositories that it has just made. A sandbox's files
// reach it as bytes on its standard input. It runs under an L1 driver, which removes the folder however the
// caller ends.
#pragma once

#include <sys/types.h>

#include <optional>
#include <set>

#include "postern/task.hpp"
#include "sdk/task/tree.hpp"

namespace postern::harness {

struct Change {
  std::string path;
  const TreeFile* before = nullptr;
  const TreeFile* after = nullptr;
  std::string objection;
};

// Checks out one commit in the current folder, and prints a Fetched. The same on every backend.
std::vector<std::string> fetch_command(const std::string& source, const Repository& repository);

struct Fetched {
  std::string commit;
  std::map<std::string, std::string> submodules;  // the commit of each, by path

  static Fetched parse(std::string_view output);
};

class Workbench {
 public:
  // `user` is whom hand_over() is for. Throws Refused if that user cannot run git, or has nowhere to write.
  Workbench(const std::string& program, std::chrono::seconds lifetime, std::chrono::seconds step_limit,
            std::optional<uid_t> user);

  // Makes the caller that user, and moves everything to a new folder() of theirs. git then runs as that user,
  // and the driver that ran it as root is closed.
  void hand_over();

  const fs::path& folder() const { return folder_; }
  fs::path checkout() const { return folder_ / "checkout"; }
  // Where nothing is yet.
  fs::path new_path() { return folder_ / std::to_string(++paths_); }
  fs::path new_folder();

  // Returns the command's output.
  std::string git(Invocation invocation, std::string_view action);

  // In these three, a path starts at the repository's top; or at `folder`, which is empty or ends in a slash.
  void add_ignore_rules(const std::string& path, const TreeFile& file);
  // Those of `paths` that the rules leave out.
  std::set<std::string> ignored(const std::string& folder, const std::vector<std::string>& paths);
  std::string patch(const std::string& folder, const std::vector<Change>& changes);

 private:
  fs::path rules() const { return folder_ / "rules"; }

  std::optional<uid_t> user_;
  std::unique_ptr<Driver> driver_;
  std::unique_ptr<Driver> users_driver_;  // until hand_over()
  fs::path folder_;
  std::chrono::seconds step_limit_;
  unsigned paths_ = 0;
};

}  // namespace postern::harness
