// Reads the issuers in the agent's settings.
#pragma once

#include "agent/manager/credentials/issuer.hpp"
#include "common/policy/loader/yaml_reader.hpp"

namespace postern {

std::vector<Issuer> read_issuers(const YamlNode& settings, const fs::path& folder);

}  // namespace postern
