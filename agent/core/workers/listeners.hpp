// The loopback sockets to which the kernel steers a sandbox. The agent holds them too, so that connections
// queue, and the ports stay taken, while a worker restarts.
#pragma once

#include <optional>
#include <vector>

#include "agent/core/datapath/socket/enforcement.hpp"

namespace postern {

class Listeners {
 public:
  // Makes them in the sandbox's network namespace, and in the worker's cgroup: on `port` if it is free, else
  // on any.
  static Listeners open(const Cgroup& worker, const Descriptor& network_namespace,
                        const Enforcement& enforcement, std::uint16_t port);
  // Copies them from a running worker, trusting only what the kernel knows as this sandbox's listeners.
  static std::optional<Listeners> recover(pid_t worker, const Enforcement& enforcement);

  // In the order of SpawnDescriptor.
  const std::vector<Descriptor>& sockets() const { return sockets_; }
  WorkerPorts ports() const;

 private:
  std::vector<Descriptor> sockets_;
};

}  // namespace postern
