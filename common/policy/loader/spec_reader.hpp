// Reads the credentials and rules under a policy's spec.
#pragma once

#include "common/policy/loader/parameters.hpp"
#include "common/policy/loader/yaml_reader.hpp"
#include "common/policy/policy.hpp"

namespace postern {

// Values that wait for a parameter are left out, which can widen a rule: such a policy is never enforced.
Policy read_spec(const YamlNode& spec, ParameterSet& parameters);

}  // namespace postern
