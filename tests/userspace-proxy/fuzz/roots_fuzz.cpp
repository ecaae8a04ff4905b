// Any bytes may stand where a bundle of roots has a certificate.
#include <openssl/evp.h>

#include <cassert>
#include <cstdint>
#include <string>

#include "common/tls/public_roots.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  std::string base64((size + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(base64.data()), data, static_cast<int>(size));
  std::string pem = "-----BEGIN CERTIFICATE-----\n";
  for (std::size_t at = 0; at < base64.size(); at += 64) pem += base64.substr(at, 64) + '\n';
  pem += "-----END CERTIFICATE-----\n";
  assert(postern::PublicRoots(pem).size() <= 1);
  assert(postern::PublicRoots({reinterpret_cast<const char*>(data), size}).size() <= size);
  return 0;
}
