// Lets clients resume their TLS sessions.
#pragma once

#include "userspace-proxy/tls/openssl.hpp"

namespace postern::proxy {

// The server's context keeps its latest sessions, and a ticket only names one. That is cheaper than a ticket
// that holds the session, which must be encoded and sealed. Throws Error.
void keep_sessions(SSL_CTX* context);

}  // namespace postern::proxy
