// SHA-256 digests, as bytes or as hexadecimal text.
#pragma once

#include <string>
#include <string_view>

namespace postern {

// Returns 32 bytes. Throws Error if OpenSSL fails.
std::string sha256(std::string_view bytes);
// In lower case.
std::string to_hex(std::string_view bytes);
inline std::string sha256_hex(std::string_view bytes) {
  return to_hex(sha256(bytes));
}

}  // namespace postern
