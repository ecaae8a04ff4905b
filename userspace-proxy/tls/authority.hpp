// Issues leaf certificates from the sandbox's own CA.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "common/secret.hpp"
#include "userspace-proxy/base/bounded_cache.hpp"
#include "userspace-proxy/tls/openssl.hpp"

namespace postern::proxy {

class Authority {
 public:
  using Clock = std::chrono::system_clock;

  // Throws Error unless the two are a CA's certificate and its key, in PEM.
  Authority(std::string_view certificate, const Secret& key);

  // All leaves are for this key.
  EVP_PKEY* leaf_key() const { return leaf_key_.get(); }
  // A leaf with at least a day to run, borrowed until the next call; null if there is no memory. `host`
  // must come from normalize_host().
  X509* leaf_for(const std::string& host, Clock::time_point now);

 private:
  struct Leaf {
    Owned<X509> certificate;
    Clock::time_point issued;
    bool is_reused = false;
  };

  Owned<X509> issue(const std::string& host, Clock::time_point now) const;

  Owned<X509> certificate_;
  Owned<EVP_PKEY> key_;
  Owned<EVP_PKEY> leaf_key_;
  BoundedCache<Leaf> leaves_;
};

}  // namespace postern::proxy
