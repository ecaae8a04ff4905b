// The names of the secrets that a policy's credentials need.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/policy/policy.hpp"

namespace postern {

// The secrets that a provider's block names as root keys, by their field.
std::map<std::string, std::string> root_secrets_of(const Credential& credential);
// The root keys, or a static credential's one secret.
std::vector<std::string> secrets_of(const Credential& credential);
bool uses_secret(const std::vector<Credential>& credentials, const std::string& secret);

}  // namespace postern
