// `postern coverage`: asks the API server and the kernel, with no help from the agent, which may be away.
#pragma once

#include "agent/manager/daemon/agent_settings.hpp"
#include "agent/manager/pods/coverage_report.hpp"

namespace postern::kubernetes {

// It takes kStatusLag if a container is absent.
Coverage survey_node(const AgentSettings& settings);

}  // namespace postern::kubernetes
