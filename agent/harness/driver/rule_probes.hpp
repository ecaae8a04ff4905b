// Questions about what one egress rule would admit.
#pragma once

#include "common/policy/matcher.hpp"

namespace postern::harness {

// Does the rule name this host, on any port?
bool covers(const EgressRule& rule, std::string_view host);
// Does its `http` allow nothing but GET and HEAD?
bool only_reads(const EgressRule& rule);
// Paths that its patterns may match: each with its last wildcard as each of `fillings`, and the others as
// "x".
std::vector<std::string> sample_paths(const EgressRule& rule,
                                      std::initializer_list<std::string_view> fillings);
// A matcher of this rule and the policy's `deny`. A sandbox can send whatever query a rule asks for, so none
// counts.
Matcher matcher_of_one(const Policy& policy, EgressRule rule);

}  // namespace postern::harness
