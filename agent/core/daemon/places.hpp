// Makes sure that the folders and the cgroup that an agent sweeps are its own.
#pragma once

#include <chrono>
#include <vector>

#include "agent/core/lifecycle/settings.hpp"

namespace postern {

// Returns locks, to hold for as long as the agent runs. Waits for an earlier agent on the same state.
// Throws Error if a place is someone else's, or is not where the earlier agent left its sandboxes.
std::vector<Descriptor> claim_places(const NodeSettings& node, std::chrono::seconds wait);

}  // namespace postern
