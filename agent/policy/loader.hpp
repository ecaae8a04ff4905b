// Reads an EgressPolicy from YAML or JSON, as people save it.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "common/policy/policy.hpp"

namespace postern {

using Parameters = std::map<std::string, std::string>;

// Reads at most the limit on a policy's size, from a file or a pipe, and returns it as UTF-8.
std::string read_policy_text(const std::filesystem::path& file);

// Throws Error, as "<source>:<line>:<column>: <cause and mend>".
Policy load_policy(std::string_view text, std::string_view source, const Parameters& parameters);

}  // namespace postern
