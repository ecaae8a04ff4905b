// The families of commands, and the flags that several of them share.
#pragma once

#include "agent/cli/flags.hpp"
#include "agent/cli/grammar.hpp"

namespace postern {

struct AgentSettings;

// Where the agent keeps its things.
struct AgentLocation {
  Text settings_file;
  Text state_directory;
  Text socket_path;

  void add_flags(const Command& command);
  AgentSettings settings() const;
  fs::path socket() const;
};

void add_network_flags(const Command& command, SandboxFlags& flags);
void add_proxy_flags(const Command& command, ProxyFlags& flags);
void require_root(std::string_view command);

void add_policy_commands(const Command& root);
void add_evidence_commands(const Command& root);
void add_manual_commands(const Command& root, const Grammar& grammar);
void add_neutralize_command(const Command& root);

}  // namespace postern
