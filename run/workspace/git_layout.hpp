// Recognises git folders, and follows the files that point to them.
#pragma once

#include "run/workspace/plain_files.hpp"

namespace postern::workspace {

// Would git take it for one, now or after `git init`?
bool is_git_folder(const fs::path& folder, const std::vector<Entry>& entries);
bool is_git_folder(const fs::path& folder);

// The path in a `.git` file (after "gitdir: "), or in a `commondir` or `gitdir` file. Empty if it has none.
fs::path read_pointer(const fs::path& file, std::string_view prefix = "");
// The git folder that a work tree's `.git` names, before links are followed. Empty if there is none.
fs::path named_git_folder(const fs::path& work_tree);
// The folder with the settings, hooks and objects that a git folder uses, before links are followed.
fs::path named_common_folder(const fs::path& git_folder);
// With links followed. Empty if it is missing.
fs::path real_path(const fs::path& path);

// The git folders of submodules and linked worktrees in this one, relative to it. Outer ones come first.
std::vector<std::string> nested_git_folders(const fs::path& git_folder, Closed closed);
// `folder / name`, where `name` may be empty.
fs::path below(const fs::path& folder, std::string_view name);

}  // namespace postern::workspace
