// Writes certificates as the PKCS#12 trust store that Java reads.
#pragma once

#include <string>
#include <string_view>

namespace postern {

// A store with no password that trusts each certificate in the two texts, and leaves out whatever else they
// hold. The work on `shared` is kept for the next call with the same.
std::string java_trust_store(std::string_view pem, std::string_view shared = "");

}  // namespace postern
