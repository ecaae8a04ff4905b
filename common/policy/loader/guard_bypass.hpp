// Proves that no rule without some guard can take a request that a rule with it names. It knows hosts, ports
// and `http` conditions; what the guard is for is the caller's.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/policy/loader/yaml_reader.hpp"
#include "common/policy/policy.hpp"

namespace postern {

// The requests that a guard is there to read.
struct GuardedRequests {
  std::string_view field;  // that gives a rule the guard, for messages
  bool (*is_guarded)(const EgressRule& rule);
  std::string_view method;
  std::vector<std::string> paths;            // patterns
  std::vector<std::string> websocket_paths;  // where an upgrade does the same work
};

// Throws Error with an example of such a request. As for a `deny` entry, a request counts in any letter case
// and with a final slash. `egress` is where the policy's rules were written.
void refuse_guard_bypass(const Policy& policy, const std::vector<YamlNode>& egress,
                         const GuardedRequests& requests);

}  // namespace postern
