// Asks the agent something over its control socket.
#pragma once

#include <string>

#include "common/host/files.hpp"

namespace postern {

struct ControlRequest {
  std::string method;
  std::string target;
  std::string body;
};

// Returns the body of a successful reply, and throws Error with the agent's message for any other.
std::string ask_agent(const fs::path& socket, const ControlRequest& request);

}  // namespace postern
