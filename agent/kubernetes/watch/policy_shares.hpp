// Holds each namespace's policies to their share of the manager's memory.
#pragma once

#include <map>
#include <string>

#include "agent/manager/pods/objects.hpp"

namespace postern::kubernetes {

class PolicyShares {
 public:
  // Must see every change, in order. Empties the text of each policy for which there is no room.
  void apply(Changes<PolicyObject>& changes);

 private:
  struct Share {
    std::size_t total = 0;
    std::map<std::string, std::size_t> sizes;  // by the policy's name
  };

  void forget(const Identity& id);

  std::map<std::string, Share> shares_;  // by namespace
};

}  // namespace postern::kubernetes
