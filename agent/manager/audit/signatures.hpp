// The hashes and signatures that make the record evidence.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "common/host/files.hpp"
#include "common/secret.hpp"

struct evp_pkey_st;

namespace postern {

// A SHA-256, in lower-case hexadecimal.
struct Digest {
  std::array<char, 64> digits{};

  static Digest of(std::string_view bytes);
  std::string_view text() const { return {digits.data(), digits[0] == 0 ? 0 : digits.size()}; }
};

// Ed25519; or ECDSA on P-256, or RSA of 2,048 bits or more, with SHA-256.
class EvidenceKey {
 public:
  // Both read PEM, and throw Error.
  static EvidenceKey read_private(const fs::path& file);
  // From a public key, a certificate or a private key.
  static EvidenceKey read_public(const fs::path& file);
  // `file` is for messages.
  static EvidenceKey parse_private(const Secret& pem, const fs::path& file);

  Secret private_pem() const;

  // The SHA-256 of the public key in DER.
  const std::string& id() const { return id_; }
  // Signatures are in Base64. What is signed is DSSE's encoding of `type` and `payload`, so that one kind of
  // statement cannot pass for another.
  std::string sign(std::string_view type, std::string_view payload) const;
  bool verify(std::string_view type, std::string_view payload, std::string_view signature) const;

 private:
  EvidenceKey(evp_pkey_st* key, const fs::path& file);

  std::shared_ptr<evp_pkey_st> key_;
  std::string id_;
};

constexpr std::string_view kCheckpointType = "application/vnd.postern.checkpoint+json";
constexpr std::string_view kStatementType = "application/vnd.in-toto+json";

}  // namespace postern
