// The commands that run sandboxes: `run`, `agent`, and those that talk to an agent or prepare for one.
#pragma once

#include "cli/cluster_commands.hpp"
#include "cli/sandbox_commands.hpp"
#include "cli/shared_flags.hpp"

namespace postern {

// It holds their flags' values, so it must last until the grammar has run.
class NodeCommands {
 public:
  // `words` are the command that `run` is to start.
  NodeCommands(const Command& root, Texts words, char** argv, const ClusterCommands* cluster);
  NodeCommands(const NodeCommands&) = delete;
  NodeCommands& operator=(const NodeCommands&) = delete;

 private:
  Command client(const Command& parent, const char* name, const char* help, CommandAction action);
  AgentCommands agent() const;
  const ClusterCommands& cluster() const;
  void add_policy_flags(const Command& command, Need need);
  void add_log_flag(const Command& command);
  void add_run();
  void add_agent();
  void add_sandbox();
  void add_cluster();

  Command root_;
  char** argv_;
  const ClusterCommands* cluster_;
  AgentLocation location_;
  SandboxFlags flags_;
  ManifestFlags manifest_;
  ProxyFlags proxy_;
  Texts command_, read_only_, writable_, environment_;
  Text workspace_, audit_, worker_cgroup_, pod_, signing_key_, metrics_, log_level_;
  std::string subject_;
  unsigned lock_wait_ = 10;
  unsigned audit_mib_ = 0;
  bool json_ = false;
  bool force_ = false;
  bool all_ = false;
  bool accept_policy_ = false;
  bool quiet_ = false;
};

}  // namespace postern
