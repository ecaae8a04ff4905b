// Finds the control socket that knows a sandbox: the agent's, or that of a `postern run`.
#pragma once

#include "agent/manager/lifecycle/status.hpp"

namespace postern {

constexpr const char* kSandboxesRoute = "/v1/sandboxes";

std::string route_of(const std::string& sandbox, std::string_view action = "", bool force = false);

struct ServedSandbox {
  fs::path socket;
  SandboxStatus status;
};

struct ControlSockets {
  fs::path agent;
  bool with_runs = false;  // no flag has named one agent

  // A run that is stopped would not answer. It is left out, with a warning if `warns`.
  std::vector<fs::path> runs(bool warns) const;
  // Throws Error if neither the agent nor a run answers.
  std::vector<ServedSandbox> sandboxes() const;
  // By name or ID. It is the agent's unless a run has that sandbox. Throws Error if several have.
  fs::path serving(const std::string& sandbox) const;
};

}  // namespace postern
