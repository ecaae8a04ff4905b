// `--publish`: opens ports of the sandbox to the host's loopback.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/manager/lifecycle/sandbox.hpp"
#include "common/host/child.hpp"
#include "run/port_relay.hpp"

namespace postern {

// Listens on each port, at 127.0.0.1 and ::1. Throws Error if one is malformed or taken.
std::vector<Descriptor> listen_for_publishing(const std::vector<std::string>& ports, const Policy& policy);

// Keeps a relay for as long as it lives, and puts its connections on the record.
class Publisher {
 public:
  // Throws Error if the relay cannot confine itself.
  Publisher(EventLoop& loop, Sandbox& sandbox, const Cgroup& cgroup, const Descriptor& network_namespace,
            std::vector<Descriptor> listeners);
  Publisher(const Publisher&) = delete;
  Publisher& operator=(const Publisher&) = delete;
  ~Publisher();

 private:
  void watch();
  // False once the relay has gone.
  bool record_report();

  Sandbox& sandbox_;
  Descriptor socket_;
  std::optional<Child> relay_;
  std::optional<Watch> watch_;
};

}  // namespace postern
