// Checks and carries out what a front asks of the manager.
#pragma once

#include "agent/manager/audit/budget.hpp"
#include "agent/manager/daemon/metrics.hpp"
#include "agent/manager/daemon/requests.hpp"

namespace postern {

// What the requests act on.
struct Manager {
  const AgentSettings& settings;
  Node& node;
  kubernetes::Cluster* cluster = nullptr;
  MetricsCache metrics;
  std::map<Peer, Allowance> log_allowances;
};

class Forbidden : public Error {
 public:
  using Error::Error;
};

// `body` and the result are JSON. Throws Forbidden unless `peer` may ask for `name`.
Async<Secret> answer_request(Manager& manager, Peer peer, std::string_view name, Secret body);

}  // namespace postern
