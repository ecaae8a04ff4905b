#include "userspace-proxy/tls/authority.hpp"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>

#include "common/error.hpp"

namespace postern::proxy {
namespace {

constexpr std::size_t kMaxLeaves = 256;
constexpr std::chrono::days kBackdating{1};
constexpr std::chrono::days kLifetime{7};
constexpr std::chrono::days kRenewalAge{6};
constexpr std::size_t kMaxCommonNameLength = 64;

int no_passphrase(char*, int, int, void*) {
  return -1;
}

bool add_name_part(X509* leaf, int nid, const std::string& text) {
  return X509_NAME_add_entry_by_NID(X509_get_subject_name(leaf), nid, MBSTRING_UTF8,
                                    reinterpret_cast<const unsigned char*>(text.c_str()), -1, -1, 0) == 1;
}

bool add_extension(X509* leaf, X509* issuer, int nid, const std::string& value) {
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, leaf, nullptr, nullptr, 0);
  const std::unique_ptr<X509_EXTENSION, decltype(&X509_EXTENSION_free)> extension(
      X509V3_EXT_nconf_nid(nullptr, &context, nid, value.c_str()), X509_EXTENSION_free);
  return extension && X509_add_ext(leaf, extension.get(), -1) == 1;
}

bool set_random_serial(X509* leaf) {
  const std::unique_ptr<BIGNUM, decltype(&BN_free)> serial(BN_new(), BN_free);
  return serial && BN_rand(serial.get(), 127, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) == 1 &&
         BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(leaf)) != nullptr;
}

bool set_time(ASN1_TIME* field, Authority::Clock::time_point time) {
  return ASN1_TIME_set(field, Authority::Clock::to_time_t(time)) != nullptr;
}

}  // namespace

Authority::Authority(std::string_view certificate, const Secret& key)
    : certificate_(PEM_read_bio_X509(read_from(certificate).get(), nullptr, no_passphrase, nullptr)),
      key_(PEM_read_bio_PrivateKey(read_from(key.reveal()).get(), nullptr, no_passphrase, nullptr)),
      leaf_key_(EVP_EC_gen("P-256")),
      leaves_(kMaxLeaves) {
  const bool matching = certificate_ && key_ && X509_check_private_key(certificate_.get(), key_.get()) == 1;
  ERR_clear_error();
  if (!certificate_) throw Error("the sandbox's CA certificate is not a certificate in PEM");
  if (!matching) throw Error("the sandbox's CA key is not the key of its certificate, in PEM");
  if (X509_check_ca(certificate_.get()) != 1 || X509_get0_subject_key_id(certificate_.get()) == nullptr) {
    throw Error("the sandbox's CA certificate must be a CA's, with a subject key identifier");
  }
  if (!leaf_key_) throw Error("cannot make a key for the sandbox's certificates");
}

Owned<X509> Authority::issue(const std::string& host, Clock::time_point now) const {
  Owned<X509> owned(X509_new());
  X509* leaf = owned.get();
  X509* issuer = certificate_.get();
  const bool made = leaf != nullptr && X509_set_version(leaf, X509_VERSION_3) == 1 &&
                    set_random_serial(leaf) && set_time(X509_getm_notBefore(leaf), now - kBackdating) &&
                    set_time(X509_getm_notAfter(leaf), now + kLifetime) &&
                    X509_set_issuer_name(leaf, X509_get_subject_name(issuer)) == 1 &&
                    add_name_part(leaf, NID_organizationalUnitName, "inspected by postern") &&
                    (host.size() > kMaxCommonNameLength || add_name_part(leaf, NID_commonName, host)) &&
                    X509_set_pubkey(leaf, leaf_key()) == 1 &&
                    add_extension(leaf, issuer, NID_basic_constraints, "critical,CA:FALSE") &&
                    add_extension(leaf, issuer, NID_key_usage, "critical,digitalSignature") &&
                    add_extension(leaf, issuer, NID_ext_key_usage, "serverAuth") &&
                    add_extension(leaf, issuer, NID_subject_alt_name, "DNS:" + host) &&
                    add_extension(leaf, issuer, NID_subject_key_identifier, "hash") &&
                    add_extension(leaf, issuer, NID_authority_key_identifier, "keyid:always") &&
                    X509_sign(leaf, key_.get(), EVP_sha256()) > 0;
  ERR_clear_error();
  return made ? std::move(owned) : nullptr;
}

X509* Authority::leaf_for(const std::string& host, Clock::time_point now) {
  if (Leaf* leaf = leaves_.find(host);
      leaf != nullptr && leaf->issued <= now && now < leaf->issued + kRenewalAge) {
    // OpenSSL encodes a certificate anew for each handshake, unless it has parsed it. Parsing is slow, so
    // a name that is used only once is spared it.
    if (!std::exchange(leaf->is_reused, true)) {
      if (Owned<X509> parsed{X509_dup(leaf->certificate.get())}) leaf->certificate = std::move(parsed);
    }
    return leaf->certificate.get();
  }
  Owned<X509> certificate = issue(host, now);
  return certificate ? leaves_.put(host, {std::move(certificate), now}).certificate.get() : nullptr;
}

}  // namespace postern::proxy
