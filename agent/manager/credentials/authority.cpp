#include "agent/manager/credentials/authority.hpp"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <memory>

#include "common/error.hpp"
#include "common/text_encoding.hpp"

namespace postern {
namespace {

template <typename T, auto kFree>
using Owned = std::unique_ptr<T, decltype([](T* object) { kFree(object); })>;
using Certificate = Owned<X509, X509_free>;
using Buffer = Owned<BIO, BIO_free>;

constexpr long kDay = 24L * 60 * 60;
constexpr std::size_t kMaxCertificateBytes = 1 << 20;

void require(bool succeeded) {
  if (succeeded) return;
  const char* reason = ::ERR_reason_error_string(::ERR_get_error());
  throw Error("cannot make a certificate authority: {}",
              reason != nullptr ? reason : "OpenSSL gives no reason");
}

std::string_view content_of(const Buffer& buffer) {
  char* data = nullptr;
  const long size = BIO_get_mem_data(buffer.get(), &data);
  return {data, static_cast<std::size_t>(size)};
}

std::string to_pem(const Certificate& certificate) {
  const Buffer buffer(::BIO_new(::BIO_s_mem()));
  require(buffer && ::PEM_write_bio_X509(buffer.get(), certificate.get()) == 1);
  return std::string(content_of(buffer));
}

void add_extension(X509* certificate, int nid, const std::string& value) {
  X509V3_CTX context{};
  ::X509V3_set_ctx(&context, certificate, certificate, nullptr, nullptr, 0);
  const Owned<X509_EXTENSION, X509_EXTENSION_free> extension(
      ::X509V3_EXT_conf_nid(nullptr, &context, nid, value.c_str()));
  require(extension && ::X509_add_ext(certificate, extension.get(), -1) == 1);
}

}  // namespace

Authority make_authority(std::string_view common_name, const std::string& hosts) {
  const Owned<EVP_PKEY, EVP_PKEY_free> key(::EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
  const Certificate owner(::X509_new());
  const Owned<BIGNUM, BN_free> serial(::BN_new());
  require(key && owner && serial);
  X509* certificate = owner.get();
  X509_NAME* name = ::X509_get_subject_name(certificate);
  require(::X509_set_version(certificate, X509_VERSION_3) == 1 &&
          ::BN_rand(serial.get(), 127, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) == 1 &&
          ::BN_to_ASN1_INTEGER(serial.get(), ::X509_get_serialNumber(certificate)) != nullptr &&
          ::X509_NAME_add_entry_by_NID(name, NID_commonName, MBSTRING_UTF8,
                                       reinterpret_cast<const unsigned char*>(common_name.data()),
                                       static_cast<int>(common_name.size()), -1, 0) == 1 &&
          ::X509_set_issuer_name(certificate, name) == 1 &&
          // It cannot be swapped under a running sandbox, and its key dies with the sandbox.
          ::X509_gmtime_adj(::X509_getm_notBefore(certificate), -kDay) != nullptr &&
          ::X509_gmtime_adj(::X509_getm_notAfter(certificate), 3650 * kDay) != nullptr &&
          ::X509_set_pubkey(certificate, key.get()) == 1);
  add_extension(certificate, NID_basic_constraints, "critical,CA:TRUE,pathlen:0");
  add_extension(certificate, NID_key_usage, "critical,digitalSignature,keyCertSign,cRLSign");
  add_extension(certificate, NID_subject_key_identifier, "hash");
  if (!hosts.empty()) add_extension(certificate, NID_subject_alt_name, hosts);
  require(::X509_sign(certificate, key.get(), ::EVP_sha256()) > 0);

  const Buffer buffer(::BIO_new(::BIO_s_secmem()));
  require(buffer &&
          ::PEM_write_bio_PrivateKey(buffer.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr) == 1);
  return {to_pem(owner), Secret(content_of(buffer))};
}

std::string only_certificates(std::string_view pem, std::string_view source) {
  if (pem.size() > kMaxCertificateBytes) throw Error("{} is over {} bytes", source, kMaxCertificateBytes);
  ::ERR_clear_error();
  const Buffer input(::BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())));
  std::string certificates;
  while (const Certificate certificate{::PEM_read_bio_X509(input.get(), nullptr, nullptr, nullptr)}) {
    certificates += to_pem(certificate);
  }
  const bool read_to_end = ERR_GET_REASON(::ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  ::ERR_clear_error();
  if (certificates.empty()) throw Error("{} holds no certificate in PEM", source);
  if (!read_to_end) throw Error("{} holds a damaged certificate", source);
  return certificates;
}

std::string read_certificates(const fs::path& file) {
  const std::string bytes = read_file(file, kMaxCertificateBytes);
  const auto* der = reinterpret_cast<const unsigned char*>(bytes.data());
  if (const Certificate certificate{::d2i_X509(nullptr, &der, static_cast<long>(bytes.size()))}) {
    return to_pem(certificate);
  }
  return only_certificates(decode_text(bytes), file.native());
}

}  // namespace postern
