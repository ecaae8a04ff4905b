// Finds rules that cannot both hold for one host and port.
#pragma once

#include <vector>

#include "common/policy/loader/yaml_reader.hpp"
#include "common/policy/policy.hpp"

namespace postern {

// Throws Error if two rules give a connection different protocols, a deny entry needs to see the requests
// of a raw TCP one, or a rule goes round another's guard. `egress` and `deny` are where the policy's rules
// were written.
void refuse_conflicts(const Policy& policy, const std::vector<YamlNode>& egress,
                      const std::vector<YamlNode>& deny);

}  // namespace postern
