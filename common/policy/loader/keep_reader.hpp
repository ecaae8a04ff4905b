// Reads a rule's `keep`.
#pragma once

#include "common/policy/loader/yaml_reader.hpp"
#include "common/policy/policy.hpp"

namespace postern {

// `rule` has its injections already.
KeptNames read_kept_names(const YamlNode& node, const EgressRule& rule);

}  // namespace postern
