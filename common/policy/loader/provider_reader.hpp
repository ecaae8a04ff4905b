// Reads a provider's block, of a policy or of an issuer, into canonical JSON: `kind`, then its fields.
#pragma once

#include <string>

#include "common/policy/loader/parameters.hpp"

namespace postern {

// The provider that a credential names, by a block, by `issuer`, or by both. Empty if it names none.
std::string read_policy_provider(const YamlNode& credential, ParameterSet& parameters);
// An issuer's block keeps "${namespace}" and wildcards as they are written, and has paths in its secret
// fields.
std::string read_issuer_provider(const YamlNode& issuer);

}  // namespace postern
