// Counts what the status server publishes. No label holds a name that a sandbox or a policy chose.
#pragma once

#include "agent/manager/daemon/requests.hpp"
#include "agent/manager/pods/cluster.hpp"

namespace postern {

class MetricsCache {
 public:
  // They are counted at most once a second, since anyone who can reach the port can ask.
  const request::Metrics& get(Node& node, kubernetes::Cluster* cluster);

 private:
  request::Metrics metrics_;
  std::optional<std::chrono::steady_clock::time_point> counted_;
};

}  // namespace postern
