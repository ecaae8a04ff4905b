// Copies a repository of this machine into a Workbench: a commit, a folder of one, or a plain folder.
#pragma once

#include "sdk/task/workbench.hpp"

namespace postern::harness {

// What a sandbox must not see of the repository at `path`: all of it, and git's own folder wherever that is.
std::vector<std::string> originals_of(const fs::path& path);
// Fills the bench's checkout, and the report's `commit`, `folder` and `not_copied`.
void copy_local_repository(const Task& task, Workbench& bench, TaskReport& report);

}  // namespace postern::harness
