// Adds suggested rules to a policy's text.
#pragma once

#include "common/policy/loader/loader.hpp"
#include "evidence/advice/suggester.hpp"

namespace postern {

// The policy in enforce mode, with the rules behind its own. A file in block style keeps its comments and
// layout; any other is written anew. Throws Error if the result would not load.
std::string amend_policy(std::string_view text, const Parameters& parameters, const Suggestion& suggestion);

}  // namespace postern
