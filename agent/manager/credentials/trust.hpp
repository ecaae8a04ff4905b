// What a sandbox is given so that its clients trust the worker: public files, and variables.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "agent/core/files/trust_files.hpp"
#include "common/policy/policy.hpp"

namespace postern {

using Environment = std::map<std::string, std::string>;

// The trust variables, for files that the sandbox sees in `directory`, and each credential's placeholder.
Environment sandbox_environment(const Policy& policy, const fs::path& directory);

// `others` are the CAs that it trusts beside its own. Only with a `directory` is there an `environment`.
TrustFiles trust_files(const Policy& policy, std::string_view authority, std::string_view others,
                       const std::optional<fs::path>& directory);

}  // namespace postern
