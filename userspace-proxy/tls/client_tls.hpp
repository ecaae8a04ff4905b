// TLS towards the sandbox, where the worker stands in for the origin.
#pragma once

#include <string>

#include "userspace-proxy/tls/authority.hpp"

namespace postern::proxy {

class ClientTls {
 public:
  // Throws Error unless the two are a CA's certificate and its key, in PEM.
  ClientTls(std::string certificate, Secret key);

  bool made_from(const std::string& certificate, const Secret& key) const {
    return certificate == certificate_ && key == key_;
  }
  // Null if there is no memory.
  Owned<SSL> accept_as(const std::string& host);

 private:
  std::string certificate_;
  Secret key_;
  Authority authority_;
  Owned<SSL_CTX> context_;
};

}  // namespace postern::proxy
