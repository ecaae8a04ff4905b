// Reads the blocks of a rule that say what a request may do: `git`, `graphql` and `mcp`.
#pragma once

#include "common/policy/loader/parameters.hpp"
#include "common/policy/loader/yaml_reader.hpp"
#include "common/policy/policy.hpp"

namespace postern {

// `node` is the whole rule, whose `upgrade` has been read.
void read_operations(const YamlNode& node, ParameterSet& parameters, EgressRule& rule);

}  // namespace postern
