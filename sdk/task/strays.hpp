// Finds what a command wrote where neither the patch nor the result can hold it.
#pragma once

#include <set>

#include "postern/task.hpp"

namespace postern::harness {

// The names beside the workspace, in the task's folder and in the home, and the branches and stash that the
// workspace does not show. Without a repository, those in the workspace too. The sandbox chooses the answer.
std::set<std::string> list_stray_places(const Task& task, Driver& driver);

}  // namespace postern::harness
