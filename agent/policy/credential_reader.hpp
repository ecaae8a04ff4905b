// Reads a policy's credentials, and the parts of `inject` that only they need.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "agent/policy/parameters.hpp"

namespace postern {

std::vector<Credential> read_credentials(const YamlNode& spec, ParameterSet& parameters);
// Fills in the kind, the region and the service.
void read_sigv4(const YamlNode& node, ParameterSet& parameters, Injection& injection);

// The secrets that a provider's block names as root keys, by their field.
std::map<std::string, std::string> root_secrets_of(const Credential& credential);
// Those, or a static credential's one.
std::vector<std::string> secrets_of(const Credential& credential);
bool uses_secret(const std::vector<Credential>& credentials, const std::string& secret);

}  // namespace postern
