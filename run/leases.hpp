// Minting for `postern run`, which has nobody to leave its leases to but the next run.
#pragma once

#include "agent/manager/lifecycle/node.hpp"

namespace postern {

// Revokes on every way out of a run, and says what it could not.
class RunLeases {
 public:
  explicit RunLeases(Node& node) : node_(node) {}
  RunLeases(const RunLeases&) = delete;
  RunLeases& operator=(const RunLeases&) = delete;
  ~RunLeases();

 private:
  Node& node_;
};

}  // namespace postern
