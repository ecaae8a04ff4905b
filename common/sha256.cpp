#include "common/sha256.hpp"

#include <openssl/evp.h>
#include <openssl/sha.h>

#include <boost/algorithm/hex.hpp>
#include <memory>

#include "common/error.hpp"

namespace postern {

std::string sha256(std::string_view bytes) {
  // Fetching the algorithm on each call would take longer than hashing an audit record.
  static const std::unique_ptr<EVP_MD, decltype(&EVP_MD_free)> kAlgorithm(
      ::EVP_MD_fetch(nullptr, "SHA256", nullptr), EVP_MD_free);
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  if (::EVP_Digest(bytes.data(), bytes.size(), reinterpret_cast<unsigned char*>(digest.data()), nullptr,
                   kAlgorithm.get(), nullptr) != 1)
    throw Error("cannot compute a SHA-256 digest");
  return digest;
}

std::string to_hex(std::string_view bytes) {
  std::string text(2 * bytes.size(), '\0');
  boost::algorithm::hex_lower(bytes.begin(), bytes.end(), text.begin());
  return text;
}

}  // namespace postern
