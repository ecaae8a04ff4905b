// Owners for OpenSSL's objects, and its errors as text.
#pragma once

#include <openssl/types.h>

#include <memory>
#include <string>
#include <string_view>

struct bio_method_st;
struct ssl_session_st;
struct ssl_method_st;

namespace postern::proxy {

struct OpenSslFree {
  void operator()(BIO* object) const;
  void operator()(bio_method_st* object) const;
  void operator()(EVP_PKEY* object) const;
  void operator()(SSL* object) const;
  void operator()(SSL_CTX* object) const;
  void operator()(ssl_session_st* object) const;
  void operator()(X509* object) const;
  void operator()(X509_NAME* object) const;
};

template <typename Object>
using Owned = std::unique_ptr<Object, OpenSslFree>;

// Empties OpenSSL's queue of errors, and returns the reason for the first.
std::string take_openssl_error(std::string_view otherwise = "out of memory");

// These two throw Error.
Owned<BIO> read_from(std::string_view bytes);
// What both sides have in common: TLS 1.2 or later, read-ahead, and no buffers while idle.
Owned<SSL_CTX> make_context(const ssl_method_st* method);

}  // namespace postern::proxy
