// Refuses a policy under which a task's sandbox could push.
#pragma once

#include <optional>

#include "sdk/task/repository_rules.hpp"

namespace postern::harness {

// Throws Error, which names the rule.
void refuse_push(const Policy& policy, const std::string& source, const std::optional<RepositoryUrl>& url);

}  // namespace postern::harness
