#include "common/tls/public_roots.hpp"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509.h>

#include <array>
#include <fstream>
#include <memory>
#include <sstream>

#include "common/error.hpp"
#include "common/system_bundles.hpp"

namespace postern {
namespace {

using Name = std::unique_ptr<X509_NAME, decltype(&X509_NAME_free)>;

struct FreeBytes {
  void operator()(void* bytes) const { OPENSSL_free(bytes); }
};

unsigned long hash_of(const X509_NAME* name) {
  return X509_NAME_hash_ex(name, nullptr, nullptr, nullptr);
}

// Certificate and TBSCertificate are entered; the optional version, serial, algorithm, issuer and validity
// are stepped over (RFC 5280, 4.1).
Name subject_of(const unsigned char* der, long size) {
  const unsigned char* const end = der + size;
  long length = 0;
  int tag = 0;
  int tag_class = 0;
  const auto enter = [&] {
    return (ASN1_get_object(&der, &length, &tag, &tag_class, end - der) & 0x80) == 0;
  };
  for (int depth = 0; depth < 2; ++depth) {
    if (!enter()) return {nullptr, X509_NAME_free};
  }
  for (int skipped = 0; skipped < 4; der += length) {
    if (!enter()) return {nullptr, X509_NAME_free};
    if (tag_class != V_ASN1_CONTEXT_SPECIFIC) ++skipped;
  }
  return {d2i_X509_NAME(nullptr, &der, end - der), X509_NAME_free};
}

}  // namespace

PublicRoots PublicRoots::of_system() {
  for (const char* path : kSystemBundles) {
    if (const std::ifstream file(path); file) {
      std::ostringstream pem;
      pem << file.rdbuf();
      return PublicRoots(pem.view());
    }
  }
  return {};
}

PublicRoots::PublicRoots(std::string_view pem) {
  if (pem.empty()) return;
  const std::unique_ptr<BIO, decltype(&BIO_free)> source(
      BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
  if (!source) throw Error("cannot read the public roots: out of memory");
  while (BIO_eof(source.get()) == 0) {
    char* label = nullptr;
    char* header = nullptr;
    unsigned char* der = nullptr;
    long size = 0;
    if (PEM_read_bio(source.get(), &label, &header, &der, &size) != 1) continue;
    const std::array<std::unique_ptr<void, FreeBytes>, 3> owners{
        {{label, FreeBytes()}, {header, FreeBytes()}, {der, FreeBytes()}}};
    if (std::string_view(label) != PEM_STRING_X509) continue;
    if (const auto subject = subject_of(der, size)) {
      by_subject_.emplace(hash_of(subject.get()), std::string(der, der + size));
    }
  }
  ERR_clear_error();
}

void PublicRoots::add_to(X509_STORE* store, const X509_NAME* subject,
                         std::unordered_set<unsigned long>& added) const {
  const auto [first, last] = by_subject_.equal_range(hash_of(subject));
  if (first == last || added.contains(first->first)) return;
  bool complete = true;
  for (auto entry = first; entry != last; ++entry) {
    const auto* der = reinterpret_cast<const unsigned char*>(entry->second.data());
    const std::unique_ptr<X509, decltype(&X509_free)> root(
        d2i_X509(nullptr, &der, static_cast<long>(entry->second.size())), X509_free);
    complete = root && X509_STORE_add_cert(store, root.get()) == 1 && complete;
  }
  if (complete) added.insert(first->first);
}

}  // namespace postern
