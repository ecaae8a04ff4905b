// `postern agent`: the node's daemon.
#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "agent/control/agent_settings.hpp"
#include "agent/control/http.hpp"

namespace postern {

class AuditLog;
class EventLoop;
class Node;

// Another source of sandboxes, beside the control socket. It lives on the node's thread.
class Front {
 public:
  virtual ~Front() = default;
  // Nothing if the route is not one of its own.
  virtual std::optional<ControlReply> answer(const ControlRequest& request) = 0;
  // The agent has been told to end, and its loop has stopped for good.
  virtual void leave() = 0;
};

using OpenFront = std::function<std::unique_ptr<Front>(EventLoop&, Node&, AuditLog&, const AgentSettings&)>;

// Serves until SIGTERM or SIGINT. It waits up to `lock_wait` for an earlier agent to leave.
void run_agent(AgentSettings settings, std::chrono::seconds lock_wait, const OpenFront& open_front = {});

}  // namespace postern
