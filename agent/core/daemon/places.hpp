// Makes sure that the folders and the cgroup that an agent sweeps are its own, and sweeps them.
#pragma once

#include <chrono>
#include <vector>

#include "agent/core/settings.hpp"

namespace postern {

// Returns locks, to hold for as long as the agent runs: the state's is the first. Waits for an earlier agent.
// Throws Error if a place is someone else's, or is not where the earlier agent left its sandboxes.
std::vector<Descriptor> claim_places(const CoreSettings& node);
// Removes a node's directories, mounts and worker cgroup. It must have no sandbox that is still enforced.
void dismantle_node(const CoreSettings& node);

}  // namespace postern
