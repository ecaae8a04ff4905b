// A task's copy of its repository: on its way into the sandbox, and what has changed when it comes back.
#pragma once

#include "sdk/task/workbench.hpp"

namespace postern::harness {

class Checkout {
 public:
  // A repository with a path is copied here, before there is a sandbox.
  Checkout(const Task& task, const std::string& program, std::chrono::seconds lifetime,
           std::optional<uid_t> user, TaskReport& report);

  // Gives the copy to `user`, and makes the caller that user.
  void hand_over();
  // Clones a repository with a URL, ends the setup, and leaves the workspace as the command is to find it.
  void install(Driver& driver);
  // Takes the workspace back, as data. If it throws, what came until then can still be judged.
  void collect(Driver& driver);
  // Reports the changes, and sets the report's patch to all that a patch can hold, permitted or not.
  void judge();

 private:
  void prepare();
  void pin(TreeFile& file);
  void fill_in_large_file(const std::string& path, TreeFile& file);
  void download(Driver& driver, TarReader reader, bool with_git) const;
  void upload(Driver& driver) const;
  std::vector<Change> compare();
  void drop_ignored(std::vector<Change>& changes);
  std::vector<Change> fit_in_patch(std::vector<Change>& changes);
  void object_to_instructions(std::vector<Change>& changes) const;

  const Task& task_;
  TaskReport& report_;
  Workbench bench_;
  Tree original_;  // the commit
  Tree given_;     // the same, neutralised
  Tree pointers_;  // what the commit has for the Git LFS files that `original_` has whole
  Tree returned_;
  bool returned_whole_ = false;
};

}  // namespace postern::harness
