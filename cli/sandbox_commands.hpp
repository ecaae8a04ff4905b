// The commands that talk to the agent. Each returns its exit status, or throws Error.
#pragma once

#include <string>

#include "agent/manager/lifecycle/settings.hpp"

namespace postern {

struct AgentCommands {
  fs::path socket;
  bool json = false;
  bool with_runs = false;  // as in ControlSockets

  int add(const SandboxSettings& settings) const;
  // For a systemd unit's ExecCondition=: makes a sandbox of the unit that the caller is in, in place of any
  // that an earlier start left.
  int add_unit(const std::string& unit, SandboxSettings settings) const;
  int list() const;
  int show(const std::string& sandbox) const;
  int update(const std::string& sandbox, SandboxSettings change) const;
  int remove(const std::string& sandbox, bool force) const;
  // With no name, every sandbox's.
  int replace_workers(const std::string& sandbox, bool force) const;
  // 1 unless all is healthy.
  int status() const;
};

}  // namespace postern
