// What a draining worker is told, if it is too old to read a configuration.
#pragma once

#include "common/worker/messages.hpp"

namespace postern {

// The configuration without those newer fields that only admit more. Open flows are judged by it as they
// would be by the whole. No request is sent under a rule that has lost a field: its credentials have expired.
// Every other newer field stays, so that a worker that does not know it refuses this too.
Configuration for_open_flows(Configuration configuration);

}  // namespace postern
