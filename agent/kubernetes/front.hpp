// The agent's Kubernetes front: the CSI driver, the watches, Events, probes and metrics, put together.
#pragma once

#include "agent/control/agent.hpp"

namespace postern::kubernetes {

std::unique_ptr<Front> open_front(EventLoop& loop, Node& node, AuditLog& audit,
                                  const AgentSettings& settings);

}  // namespace postern::kubernetes
