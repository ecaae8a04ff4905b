// Proves that nothing takes a request before the rule that judges its refs, root fields or tools.
#pragma once

#include <vector>

#include "common/policy/loader/yaml_reader.hpp"
#include "common/policy/policy.hpp"

namespace postern {

// Throws Error with an example of such a request. Later rules need no proof, since the matcher keeps every
// spelling of a guarded path from them. `egress` is where the policy's rules were written.
void refuse_operation_bypass(const Policy& policy, const std::vector<YamlNode>& egress);

}  // namespace postern
