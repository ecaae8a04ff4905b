// Reads the short texts that users write, and quotes them in messages.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "common/error.hpp"

namespace postern {

// Untrusted text for a message: in quotes, printable, and cut short if it is long.
std::string quote(std::string_view text);
// ` (did you mean "x"?)` for the nearest of `known`, or nothing if none is near.
std::string suggest_name(std::string_view name, std::span<const std::string_view> known);

// A decimal number with no sign or leading zero, which YAML versions read differently.
std::optional<std::int64_t> parse_decimal(std::string_view text);
// Without the spaces, tabs and line ends around it.
std::string_view trim(std::string_view text);
std::string to_lower(std::string_view text);
bool is_utf8(std::string_view text);

}  // namespace postern
