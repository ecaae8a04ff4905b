// The one normaliser for host names from DNS, SNI, Host and policies.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace postern {

// Lower case with no trailing dot, or nothing if `name` is not a host name.
std::optional<std::string> normalize_host(std::string_view name);

}  // namespace postern
