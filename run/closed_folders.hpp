// Lets a process of the sandbox's user reach the shared paths, even below a folder that is closed to that
// user.
#pragma once

#include <vector>

#include "run/user.hpp"

namespace postern {

// In a new mount namespace, covers each such folder with an empty one that holds only the `paths`. Root's run
// in /root/app needs this: the sandbox is given that path directly. Call it as root, just before
// become_user().
void open_ways_to(const std::vector<fs::path>& paths, const User& user, const std::vector<gid_t>& groups);

}  // namespace postern
