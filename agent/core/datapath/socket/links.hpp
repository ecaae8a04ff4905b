// The pinned links that hold the programs on a cgroup, whether or not an agent is running.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "agent/core/datapath/socket/programs.hpp"

namespace postern {

fs::path link_directory(const Programs& programs, std::uint64_t sandbox);
// The sandboxes that have pinned links.
std::vector<std::uint64_t> linked_sandboxes(const Programs& programs);

// Makes sure that each of the side's programs is on the cgroup. An older program is swapped for ours
// inside its link, so that there is no instant without one. Returns the names of those that were absent.
std::vector<std::string> attach(const Programs& programs, std::uint64_t sandbox, Side side,
                                const Cgroup& cgroup);
// The same, for a caller that has just listed the sandbox's link_directory().
std::vector<std::string> attach(const Programs& programs, std::uint64_t sandbox, Side side,
                                const Cgroup& cgroup, const std::vector<std::string>& pins);
// Is any of the sandbox's links still on a cgroup with its ID?
bool still_attached(const Programs& programs, std::uint64_t sandbox);
void detach(const Programs& programs, std::uint64_t sandbox);

}  // namespace postern
