// Reads a rule's `llm` block.
#pragma once

#include <span>

#include "agent/policy/parameters.hpp"
#include "common/policy/policy.hpp"

namespace postern {

constexpr std::size_t kMaxPreambleBytes = 65536;

// `rule` is all else that the block's rule says, and `earlier` are the rules before it.
ModelGuard read_model_guard(const YamlNode& block, const EgressRule& rule,
                            std::span<const EgressRule> earlier, ParameterSet& parameters);

}  // namespace postern
