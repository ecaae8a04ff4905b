// The life of postern-core, from its locks to its last record.
#pragma once

#include "agent/core/daemon/agent_settings.hpp"

namespace postern {

// Serves until SIGTERM or SIGINT.
void run_daemon(const AgentSettings& settings);

}  // namespace postern
