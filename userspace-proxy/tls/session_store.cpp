#include "userspace-proxy/tls/session_store.hpp"

#include <openssl/ssl.h>

#include "common/error.hpp"
#include "userspace-proxy/base/bounded_cache.hpp"

namespace postern::proxy {
namespace {

constexpr std::size_t kMaxClientSessions = 256;

// OpenSSL spoils the session of a connection that ends abruptly, as most do. So it only ever has copies.
using SessionStore = BoundedCache<Owned<SSL_SESSION>>;

// The context owns the store, since connections may outlive whoever made the context.
int store_index() {
  static const int kIndex = SSL_CTX_get_ex_new_index(
      0, nullptr, nullptr, nullptr, [](void*, void* store, CRYPTO_EX_DATA*, int, long, void*) {
        delete static_cast<SessionStore*>(store);
      });
  return kIndex;
}

SessionStore& store_of(SSL* tls) {
  return *static_cast<SessionStore*>(SSL_CTX_get_ex_data(SSL_get_SSL_CTX(tls), store_index()));
}

int store_session(SSL* tls, SSL_SESSION* session) {
  unsigned size = 0;
  const unsigned char* id = SSL_SESSION_get_id(session, &size);
  if (Owned<SSL_SESSION> copy{SSL_SESSION_dup(session)})
    store_of(tls).put({reinterpret_cast<const char*>(id), size}, std::move(copy));
  return 0;
}

SSL_SESSION* find_session(SSL* tls, const unsigned char* id, int size, int* shared) {
  *shared = 0;
  const auto* found = store_of(tls).find({reinterpret_cast<const char*>(id), static_cast<std::size_t>(size)});
  return found != nullptr ? SSL_SESSION_dup(found->get()) : nullptr;
}

}  // namespace

void keep_sessions(SSL_CTX* context) {
  auto* store = new SessionStore(kMaxClientSessions);
  if (SSL_CTX_set_ex_data(context, store_index(), store) != 1) {
    delete store;
    throw Error("cannot set up TLS: {}", take_openssl_error());
  }
  SSL_CTX_set_options(context, SSL_OP_NO_TICKET);
  SSL_CTX_set_num_tickets(context, 1);
  SSL_CTX_set_session_cache_mode(
      context, SSL_SESS_CACHE_SERVER | SSL_SESS_CACHE_NO_INTERNAL | SSL_SESS_CACHE_NO_AUTO_CLEAR);
  SSL_CTX_sess_set_new_cb(context, store_session);
  SSL_CTX_sess_set_get_cb(context, find_session);
}

}  // namespace postern::proxy
