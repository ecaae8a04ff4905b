// `postern agent`: the node's daemon.
#pragma once

#include <chrono>

#include "agent/control/agent_settings.hpp"

namespace postern {

// Serves until SIGTERM or SIGINT. It waits up to `lock_wait` for an earlier agent to leave.
void run_agent(AgentSettings settings, std::chrono::seconds lock_wait);

}  // namespace postern
