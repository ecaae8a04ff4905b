// The layout is RFC 7292's. OpenSSL's PKCS#12 calls want each certificate parsed, which for a machine's
// public roots would slow every sandbox's start, so here their bytes are only wrapped.
#include "agent/manager/credentials/trust_store.hpp"

#include <openssl/asn1.h>
#include <openssl/err.h>
#include <openssl/objects.h>
#include <openssl/pem.h>

#include <memory>

#include "common/error.hpp"

namespace postern {
namespace {

template <typename T>
using Allocated = std::unique_ptr<T, decltype([](T* memory) { OPENSSL_free(memory); })>;

// The content goes on for `rest` more bytes, which the caller appends.
std::string element(int tag, std::string_view content, std::size_t rest = 0,
                    int tag_class = V_ASN1_UNIVERSAL) {
  const int constructed = tag_class != V_ASN1_UNIVERSAL || tag == V_ASN1_SEQUENCE || tag == V_ASN1_SET;
  const int length = static_cast<int>(content.size() + rest);
  std::string der(static_cast<std::size_t>(::ASN1_object_size(constructed, length, tag) - length), '\0');
  auto* header = reinterpret_cast<unsigned char*>(der.data());
  ::ASN1_put_object(&header, constructed, length, tag, tag_class);
  return der.append(content);
}

std::string identifier(const char* dotted) {
  const std::unique_ptr<ASN1_OBJECT, decltype(&::ASN1_OBJECT_free)> object(::OBJ_txt2obj(dotted, 1),
                                                                           ::ASN1_OBJECT_free);
  if (!object) throw Error("cannot make Java's trust store: OpenSSL cannot encode {}", dotted);
  return element(V_ASN1_OBJECT,
                 {reinterpret_cast<const char*>(::OBJ_get0_data(object.get())), ::OBJ_length(object.get())});
}

// Content infos and bags alike are a type, then a value tagged [0].
std::string typed(const char* type, std::string_view value, std::size_t rest = 0,
                  std::string_view attributes = "") {
  return element(V_ASN1_SEQUENCE,
                 (identifier(type) + element(0, value, rest, V_ASN1_CONTEXT_SPECIFIC)).append(attributes),
                 rest);
}

std::string plain_content(std::string_view items, std::size_t rest) {
  constexpr const char* kData = "1.2.840.113549.1.7.1";
  return typed(kData, element(V_ASN1_OCTET_STRING, element(V_ASN1_SEQUENCE, items, rest), rest), rest);
}

std::string trusted_bag(std::string_view certificate) {
  constexpr const char* kCertificateBag = "1.2.840.113549.1.12.10.1.3";
  constexpr const char* kX509 = "1.2.840.113549.1.9.22.1";
  // Java ignores a certificate without this attribute of Oracle's.
  constexpr const char* kTrustedKeyUsage = "2.16.840.1.113894.746875.1.1";
  constexpr const char* kAnyUsage = "2.5.29.37.0";
  static const std::string kTrust =
      element(V_ASN1_SEQUENCE, identifier(kTrustedKeyUsage) + element(V_ASN1_SET, identifier(kAnyUsage)));
  return typed(kCertificateBag, typed(kX509, element(V_ASN1_OCTET_STRING, certificate)), 0,
               element(V_ASN1_SET, kTrust));
}

std::string trusted_bags(std::string_view pem) {
  if (pem.empty()) return "";
  const std::unique_ptr<BIO, decltype(&::BIO_free)> input(
      ::BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), ::BIO_free);
  if (!input) throw Error("cannot make Java's trust store: there are no certificates to read");
  std::string bags;
  // A damaged block is passed over, so the end is a read that takes nothing.
  for (std::size_t unread = 0; unread != ::BIO_ctrl_pending(input.get());) {
    unread = ::BIO_ctrl_pending(input.get());
    char* label = nullptr;
    char* header = nullptr;
    unsigned char* der = nullptr;
    long size = 0;
    if (::PEM_read_bio(input.get(), &label, &header, &der, &size) != 1) continue;
    const Allocated<char> owned_label(label);
    const Allocated<char> owned_header(header);
    const Allocated<unsigned char> owned_der(der);
    if (label == std::string_view(PEM_STRING_X509)) {
      bags += trusted_bag({reinterpret_cast<const char*>(der), static_cast<std::size_t>(size)});
    }
  }
  ::ERR_clear_error();
  return bags;
}

}  // namespace

std::string java_trust_store(std::string_view pem, std::string_view shared) {
  thread_local std::string last_shared;
  thread_local std::string shared_bags;
  if (shared != last_shared) {
    std::string text(shared);
    shared_bags = trusted_bags(shared);
    last_shared.swap(text);
  }
  const std::size_t rest = shared_bags.size();
  const std::string version = element(V_ASN1_INTEGER, "\x03");
  return element(V_ASN1_SEQUENCE, version + plain_content(plain_content(trusted_bags(pem), rest), rest),
                 rest) +
         shared_bags;
}

}  // namespace postern
