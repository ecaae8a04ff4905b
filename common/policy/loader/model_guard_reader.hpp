// Reads a rule's `llm` block.
#pragma once

#include "common/policy/loader/parameters.hpp"
#include "common/policy/policy.hpp"

namespace postern {

constexpr std::size_t kMaxPreambleBytes = 65536;

// `rule` is all else that the block's rule says.
ModelGuard read_model_guard(const YamlNode& block, const EgressRule& rule, ParameterSet& parameters);

}  // namespace postern
