// Gives the manager its part of the state.
#pragma once

#include "agent/core/settings.hpp"

namespace postern::core {

// No manager may be running. The paths in a record that root wrote, before there was a manager, get permits.
// Returns the issuers' keys that may be read: those of the settings, and of earlier settings while leases are
// left, since a lease whose issuer was removed must still be revoked.
std::vector<std::string> hand_over_state(const CoreSettings& settings);

}  // namespace postern::core
