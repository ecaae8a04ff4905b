// TLS towards origins, which is always verified.
#pragma once

#include <cstdint>
#include <string>
#include <unordered_set>

#include "common/tls/public_roots.hpp"
#include "userspace-proxy/base/bounded_cache.hpp"
#include "userspace-proxy/tls/openssl.hpp"

namespace postern::proxy {

// Of HTTP.
enum class Versions : std::uint8_t { http1, http2, both };

class OriginTls {
 public:
  // `authorities` is PEM, trusted beside the public roots. Throws Error if it is not.
  OriginTls(const PublicRoots& roots, std::string authorities);
  OriginTls(const OriginTls&) = delete;
  OriginTls& operator=(const OriginTls&) = delete;
  ~OriginTls();

  bool made_from(const std::string& authorities) const { return authorities == authorities_; }
  // `host` is a name, or a proxy's address. Null if there is no memory.
  Owned<SSL> connect_to(const std::string& host, Versions offered = Versions::both);

 private:
  static int verify(X509_STORE_CTX* chain, void* self);
  static int keep_session(SSL* tls, ssl_session_st* session);

  const PublicRoots& roots_;
  std::unordered_set<unsigned long> added_roots_;
  std::string authorities_;
  Owned<SSL_CTX> context_;
  BoundedCache<Owned<ssl_session_st>> sessions_;
};

// Why the origin's certificate did not verify; empty if it is not to blame.
std::string certificate_fault(const SSL* tls);

}  // namespace postern::proxy
