// Runs the machine's git for what only it should parse or edit: an index, and a file of settings.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/host/files.hpp"

namespace postern::workspace {

// Returns its output. Whatever the repository's settings say, git starts no other program. Throws Error if
// it fails.
std::string run_git(const fs::path& git_folder, std::vector<std::string> arguments,
                    std::string_view input = "", const fs::path& index = {});

// For each path, one "MODE OBJECT STAGE" or, in a conflict, several.
using IndexEntries = std::map<std::string, std::vector<std::string>>;
// A missing index has none.
IndexEntries list_index(const fs::path& git_folder, const fs::path& index);
// Throws Error on a path that would be checked out into a git folder, or outside the work tree.
void require_valid_paths(const IndexEntries& entries);

}  // namespace postern::workspace
