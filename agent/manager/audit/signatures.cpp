#include "agent/manager/audit/signatures.hpp"

#include <openssl/err.h>
#include <openssl/pem.h>

#include "common/base64.hpp"
#include "common/error.hpp"
#include "common/secret.hpp"
#include "common/sha256.hpp"
#include "common/text_encoding.hpp"

namespace postern {
namespace {

constexpr std::size_t kMaxKeyBytes = 65536;

using DigestContext = std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)>;

const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

unsigned char* room_in(std::string& text) {
  return reinterpret_cast<unsigned char*>(text.data());
}

Secret read_key_file(const fs::path& file) {
  std::string bytes = read_file(file, kMaxKeyBytes);
  std::string text = decode_text(bytes);
  Secret secret(text);
  ::explicit_bzero(bytes.data(), bytes.size());
  ::explicit_bzero(text.data(), text.size());
  return secret;
}

template <typename Object>
Object* read_pem(const Secret& text, Object* (*read)(BIO*, Object**, pem_password_cb*, void*)) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> source(
      ::BIO_new_mem_buf(text.reveal().data(), static_cast<int>(text.reveal().size())), BIO_free);
  // Without a callback, OpenSSL would ask the terminal for a password.
  Object* object =
      source ? read(source.get(), nullptr, [](char*, int, int, void*) { return -1; }, nullptr) : nullptr;
  ::ERR_clear_error();
  return object;
}

std::string pre_authentication(std::string_view type, std::string_view payload) {
  return fmt::format("DSSEv1 {} {} {} {}", type.size(), type, payload.size(), payload);
}

const EVP_MD* hash_for(const EVP_PKEY* key) {
  return ::EVP_PKEY_is_a(key, "ED25519") == 1 ? nullptr : ::EVP_sha256();
}

}  // namespace

Digest Digest::of(std::string_view bytes) {
  Digest digest;
  sha256_hex(bytes).copy(digest.digits.data(), digest.digits.size());
  return digest;
}

EvidenceKey::EvidenceKey(EVP_PKEY* key, const fs::path& file) : key_(key, EVP_PKEY_free) {
  const int bits = ::EVP_PKEY_get_bits(key);
  if (::EVP_PKEY_is_a(key, "ED25519") != 1 && (::EVP_PKEY_is_a(key, "EC") != 1 || bits != 256) &&
      (::EVP_PKEY_is_a(key, "RSA") != 1 || bits < 2048)) {
    throw Error("the key in {} must be Ed25519, ECDSA on P-256, or RSA of 2,048 bits or more", file.native());
  }
  std::string der(static_cast<std::size_t>(std::max(0, ::i2d_PUBKEY(key, nullptr))), '\0');
  unsigned char* end = room_in(der);
  if (der.empty() || ::i2d_PUBKEY(key, &end) <= 0) throw Error("cannot use the key in {}", file.native());
  id_ = Digest::of(der).text();
}

EvidenceKey EvidenceKey::read_private(const fs::path& file) {
  return parse_private(read_key_file(file), file);
}

EvidenceKey EvidenceKey::parse_private(const Secret& pem, const fs::path& file) {
  if (EVP_PKEY* key = read_pem(pem, ::PEM_read_bio_PrivateKey)) return {key, file};
  throw Error(
      "the signing key {} is not a private key in PEM, without a password: `openssl genpkey -algorithm "
      "ed25519` "
      "makes one",
      file.native());
}

Secret EvidenceKey::private_pem() const {
  const std::unique_ptr<BIO, decltype(&BIO_free)> memory(::BIO_new(::BIO_s_secmem()), BIO_free);
  if (!memory ||
      ::PEM_write_bio_PrivateKey(memory.get(), key_.get(), nullptr, nullptr, 0, nullptr, nullptr) != 1)
    throw Error("cannot copy the signing key");
  char* text = nullptr;
  const auto size = static_cast<std::size_t>(BIO_get_mem_data(memory.get(), &text));
  return Secret({text, size});
}

EvidenceKey EvidenceKey::read_public(const fs::path& file) {
  const Secret text = read_key_file(file);
  if (EVP_PKEY* key = read_pem(text, ::PEM_read_bio_PUBKEY)) return {key, file};
  if (EVP_PKEY* key = read_pem(text, ::PEM_read_bio_PrivateKey)) return {key, file};
  const std::unique_ptr<X509, decltype(&X509_free)> certificate(read_pem(text, ::PEM_read_bio_X509),
                                                                X509_free);
  if (EVP_PKEY* key = certificate ? ::X509_get_pubkey(certificate.get()) : nullptr) return {key, file};
  throw Error("{} is not a key in PEM: `openssl pkey -pubout -in SIGNING-KEY` prints the public one",
              file.native());
}

std::string EvidenceKey::sign(std::string_view type, std::string_view payload) const {
  const std::string message = pre_authentication(type, payload);
  const DigestContext context(::EVP_MD_CTX_new(), EVP_MD_CTX_free);
  auto size = static_cast<std::size_t>(::EVP_PKEY_get_size(key_.get()));
  std::string signature(size, '\0');
  if (!context ||
      ::EVP_DigestSignInit(context.get(), nullptr, hash_for(key_.get()), nullptr, key_.get()) != 1 ||
      ::EVP_DigestSign(context.get(), room_in(signature), &size, bytes_of(message), message.size()) != 1) {
    throw Error("cannot sign with the signing key");
  }
  return to_base64({signature.data(), size});
}

bool EvidenceKey::verify(std::string_view type, std::string_view payload, std::string_view signature) const {
  const std::string message = pre_authentication(type, payload);
  const std::optional<std::string> raw = from_base64(signature);
  const DigestContext context(::EVP_MD_CTX_new(), EVP_MD_CTX_free);
  const bool good =
      raw && context &&
      ::EVP_DigestVerifyInit(context.get(), nullptr, hash_for(key_.get()), nullptr, key_.get()) == 1 &&
      ::EVP_DigestVerify(context.get(), bytes_of(*raw), raw->size(), bytes_of(message), message.size()) == 1;
  ::ERR_clear_error();
  return good;
}

}  // namespace postern
