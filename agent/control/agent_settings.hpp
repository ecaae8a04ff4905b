// Reads the agent's settings from their file, and starts the core with them.
#pragma once

#include <optional>
#include <string_view>

#include "agent/manager/daemon/agent_settings.hpp"

namespace postern {

constexpr const char* kDefaultSettingsFile = "/etc/postern/agent.yaml";

// Relative paths in it are relative to `folder`.
AgentSettings parse_agent_settings(std::string_view text, std::string_view source, const fs::path& folder);
// With no `file`, the default one if it exists.
AgentSettings read_agent_settings(const std::optional<fs::path>& file);
// Fills in what depends on the machine, and on the state directory.
void complete(AgentSettings& settings);
// From the settings, or else from the variables that a pod is given.
std::string find_api_server(const KubernetesSettings& settings);
// Replaces this process with postern-core.
[[noreturn]] void become_core(AgentSettings settings);

}  // namespace postern
