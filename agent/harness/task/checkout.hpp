// A task's copy of its repository: on its way into the sandbox, and what has changed when it comes back.
#pragma once

#include "agent/harness/task/workbench.hpp"

namespace postern::harness {

class Checkout {
 public:
  // A repository with a path is copied here, before there is a sandbox.
  Checkout(const Task& task, const std::string& program, std::chrono::seconds lifetime, TaskReport& report);

  // Clones a repository with a URL, ends the setup, and leaves the workspace as the command is to find it.
  void install(Driver& driver);
  // Takes the workspace back, as data.
  void collect(Driver& driver);
  // Reports the changes. Returns their patch, unless one of them is not permitted.
  std::optional<std::string> judge();

 private:
  void prepare();
  void download(Driver& driver, TarReader::Visitor& visitor, bool with_git) const;
  void upload(Driver& driver) const;
  std::vector<Change> compare();
  void object_to_instructions(std::vector<Change>& changes) const;

  const Task& task_;
  TaskReport& report_;
  Workbench bench_;
  Tree original_;  // the commit
  Tree given_;     // the same, neutralised
  Tree returned_;
};

}  // namespace postern::harness
