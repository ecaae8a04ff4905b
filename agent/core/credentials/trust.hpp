// What a sandbox is given so that its clients trust the worker: public files, and variables.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "common/host/files.hpp"
#include "common/policy/policy.hpp"

namespace postern {

using Environment = std::map<std::string, std::string>;

// The trust variables, for files that the sandbox sees in `directory`, and each credential's placeholder.
Environment sandbox_environment(const Policy& policy, const fs::path& directory);

// ca.pem is the sandbox's CA; ca-bundle.pem adds `others`; truststore.p12 has both, for Java; `environment`
// has the variables, a line each.
void write_trust_files(const fs::path& directory, const Policy& policy, std::string_view authority,
                       std::string_view others);

}  // namespace postern
