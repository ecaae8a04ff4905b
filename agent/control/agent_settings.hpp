// The agent's settings, and the file that holds them.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "agent/sandbox/settings.hpp"

namespace postern {

constexpr const char* kDefaultSettingsFile = "/etc/postern/agent.yaml";
constexpr const char* kDefaultStateDirectory = "/run/postern";

struct AgentSettings {
  NodeSettings node{.state_directory = kDefaultStateDirectory};
  fs::path socket;
  fs::path audit;  // beside standard output
};

// Relative paths in it are relative to `folder`.
AgentSettings parse_agent_settings(std::string_view text, std::string_view source, const fs::path& folder);
// With no `file`, the default one if it exists.
AgentSettings read_agent_settings(const std::optional<fs::path>& file);
// Fills in what depends on the machine, and on the state directory.
void complete(AgentSettings& settings);
fs::path socket_of(const AgentSettings& settings);

}  // namespace postern
