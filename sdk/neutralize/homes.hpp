// Keeps the work away from home directories, where the same names are the user's own settings and logins.
#pragma once

#include <filesystem>
#include <vector>

namespace postern::neutral {

// $HOME, /home, and the homes of root, of the caller and of the tree's owner: canonical, where they exist.
std::vector<std::filesystem::path> known_homes(const std::filesystem::path& tree);
// Throws Error if the canonical `tree` is the root directory, or is or holds one of `homes`.
void refuse_homes(const std::filesystem::path& tree, const std::vector<std::filesystem::path>& homes);

}  // namespace postern::neutral
