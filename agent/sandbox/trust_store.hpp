// Writes certificates as the PKCS#12 trust store that Java reads.
#pragma once

#include <string>
#include <string_view>

namespace postern {

// A store with no password that trusts each certificate in `pem`. Whatever else `pem` holds is left out.
std::string java_trust_store(std::string_view pem);

}  // namespace postern
