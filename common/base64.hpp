// Base64, in the standard alphabet and with padding.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace postern {

// The result is built in one buffer, so wiping it leaves no copy of a secret.
std::string to_base64(std::string_view bytes);
// Accepts only the text that to_base64 would write, so that a signature cannot be edited unnoticed.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace postern
