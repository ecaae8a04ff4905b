// What is valid in a policy, and probably not what its author wants.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/policy/policy.hpp"

namespace postern {

// `policy suggest` begins with this the name of a rule that is a guess, or that sees no requests.
constexpr std::string_view kUnreviewedPrefix = "unreviewed:";

struct PolicyWarning {
  std::string kind;  // docs/learning.md lists them
  std::string rule;  // empty if it is about the whole policy
  std::string message;
};

std::vector<PolicyWarning> find_risks(const Policy& policy);
// The policy must have all of its parameters' values.
std::vector<PolicyWarning> find_shadowed_rules(const Policy& policy);

}  // namespace postern
