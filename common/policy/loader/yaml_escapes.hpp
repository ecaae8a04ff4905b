// Respells the escapes that yaml-cpp gets wrong.
#pragma once

#include <string>

namespace postern {

// yaml-cpp refuses a surrogate pair, which is how JSON escapes an emoji, and gives broken UTF-8 for \_ and
// \N, which kubectl writes. This changes only double-quoted text, and leaves syntax errors to the caller.
std::string respell_escapes(const std::string& yaml);

}  // namespace postern
