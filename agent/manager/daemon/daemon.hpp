// The life of postern-manager, from its first record to its last.
#pragma once

#include "agent/manager/daemon/agent_settings.hpp"
#include "agent/manager/link/core_socket.hpp"

namespace postern {

// Serves until the core says that the agent is to end.
void run_manager(const AgentSettings& settings, CoreSocket& core);

}  // namespace postern
