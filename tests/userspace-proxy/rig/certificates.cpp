#include "tests/userspace-proxy/rig/certificates.hpp"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <utility>
#include <vector>

#include "common/error.hpp"
#include "userspace-proxy/tls/openssl.hpp"

namespace postern::rig {
namespace {

using proxy::Owned;
using proxy::read_from;
using Extensions = std::vector<std::pair<int, std::string>>;

constexpr long kDay = 86400;

std::string text_of(const Owned<BIO>& bio) {
  char* text = nullptr;
  const long size = BIO_get_mem_data(bio.get(), &text);
  return {text, static_cast<std::size_t>(size)};
}

Identity make(const std::string& name, const Identity* issuer, int days, Extensions extensions) {
  static long serial = 0;
  const Owned<EVP_PKEY> key(EVP_EC_gen("P-256"));
  const Owned<X509> made(X509_new());
  Owned<X509> issuer_certificate;
  Owned<EVP_PKEY> issuer_key;
  if (issuer != nullptr) {
    issuer_certificate.reset(
        PEM_read_bio_X509(read_from(issuer->certificate).get(), nullptr, nullptr, nullptr));
    issuer_key.reset(PEM_read_bio_PrivateKey(read_from(issuer->key).get(), nullptr, nullptr, nullptr));
  }
  X509* signer = issuer != nullptr ? issuer_certificate.get() : made.get();

  X509_set_version(made.get(), X509_VERSION_3);
  ASN1_INTEGER_set(X509_get_serialNumber(made.get()), ++serial);
  X509_gmtime_adj(X509_getm_notBefore(made.get()), -30 * kDay);
  X509_gmtime_adj(X509_getm_notAfter(made.get()), days * kDay);
  X509_NAME_add_entry_by_NID(X509_get_subject_name(made.get()), NID_organizationName, MBSTRING_UTF8,
                             reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1, 0);
  X509_set_issuer_name(made.get(), X509_get_subject_name(signer));
  X509_set_pubkey(made.get(), key.get());
  extensions.emplace_back(NID_subject_key_identifier, "hash");
  extensions.emplace_back(NID_authority_key_identifier, "keyid");
  for (const auto& [nid, value] : extensions) {
    X509V3_CTX context{};
    X509V3_set_ctx(&context, signer, made.get(), nullptr, nullptr, 0);
    X509_EXTENSION* extension = X509V3_EXT_nconf_nid(nullptr, &context, nid, value.c_str());
    X509_add_ext(made.get(), extension, -1);
    X509_EXTENSION_free(extension);
  }
  if (X509_sign(made.get(), issuer != nullptr ? issuer_key.get() : key.get(), EVP_sha256()) <= 0) {
    throw Error("cannot sign a certificate: {}", proxy::take_openssl_error());
  }

  const Owned<BIO> certificate_pem(BIO_new(BIO_s_mem()));
  const Owned<BIO> key_pem(BIO_new(BIO_s_mem()));
  PEM_write_bio_X509(certificate_pem.get(), made.get());
  PEM_write_bio_PrivateKey(key_pem.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  return {text_of(certificate_pem), text_of(key_pem)};
}

}  // namespace

Identity make_authority(const std::string& name, const Identity* issuer) {
  return make(name, issuer, 365,
              {{NID_basic_constraints, "critical,CA:TRUE"}, {NID_key_usage, "critical,keyCertSign"}});
}

Identity make_server(const Identity& issuer, const std::string& host, int days) {
  return make("origin", &issuer, days, {{NID_subject_alt_name, "DNS:" + host}});
}

}  // namespace postern::rig
