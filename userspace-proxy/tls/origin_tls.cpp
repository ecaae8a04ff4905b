#include "userspace-proxy/tls/origin_tls.hpp"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "common/address.hpp"
#include "common/error.hpp"

namespace postern::proxy {
namespace {

constexpr std::size_t kMaxSessions = 128;
constexpr std::string_view kHttp1 = "\x08http/1.1";
constexpr std::string_view kBoth = "\x02h2\x08http/1.1";

void trust(X509_STORE* store, std::string_view pem) {
  if (pem.find_first_not_of(" \t\r\n") == std::string_view::npos) return;
  ERR_clear_error();
  const Owned<BIO> source = read_from(pem);
  std::size_t count = 0;
  while (const Owned<X509> authority{PEM_read_bio_X509_AUX(source.get(), nullptr, nullptr, nullptr)}) {
    if (X509_STORE_add_cert(store, authority.get()) != 1) break;
    ++count;
  }
  const bool at_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  const std::string cause = take_openssl_error();
  if (!at_end) throw Error("certificate {} of the upstream authorities cannot be read: {}", count + 1, cause);
  if (count == 0) throw Error("the upstream authorities hold no certificate in PEM");
}

bool expect_name(SSL* tls, const std::string& host) {
  if (Address::parse(host)) return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), host.c_str()) == 1;
  return SSL_set_tlsext_host_name(tls, host.c_str()) == 1 &&
         X509_VERIFY_PARAM_set1_host(SSL_get0_param(tls), host.data(), host.size()) == 1;
}

}  // namespace

OriginTls::OriginTls(const PublicRoots& roots, std::string authorities)
    : roots_(roots),
      authorities_(std::move(authorities)),
      context_(make_context(TLS_client_method())),
      sessions_(kMaxSessions) {
  SSL_CTX* context = context_.get();
  trust(SSL_CTX_get_cert_store(context), authorities_);
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  SSL_CTX_set_cert_verify_callback(context, verify, this);
  // An authority that the operator names is trusted though it be an intermediate.
  X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
  X509_VERIFY_PARAM_set_hostflags(SSL_CTX_get0_param(context), X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL);
  SSL_CTX_sess_set_new_cb(context, keep_session);
  if (SSL_CTX_set_cipher_list(context, "DEFAULT:!aNULL:!eNULL:!PSK:!SRP") != 1 ||
      SSL_CTX_set_app_data(context, this) != 1) {
    throw Error("cannot set up TLS: {}", take_openssl_error());
  }
}

// Open connections keep the context, and may still be sent tickets.
OriginTls::~OriginTls() {
  SSL_CTX_sess_set_new_cb(context_.get(), nullptr);
  SSL_CTX_set_cert_verify_callback(context_.get(), nullptr, nullptr);
}

// A chain can end only at a root that issued a certificate which the origin sent, so adding those roots
// gives the verdict that adding all of them would.
int OriginTls::verify(X509_STORE_CTX* chain, void* self) {
  auto& origin_tls = *static_cast<OriginTls*>(self);
  const auto add_issuers = [&](const X509* certificate) {
    origin_tls.roots_.add_to(X509_STORE_CTX_get0_store(chain), X509_get_issuer_name(certificate),
                             origin_tls.added_roots_);
  };
  add_issuers(X509_STORE_CTX_get0_cert(chain));
  const auto* sent = X509_STORE_CTX_get0_untrusted(chain);
  for (int i = 0; i < sk_X509_num(sent); ++i) add_issuers(sk_X509_value(sent, i));
  return X509_verify_cert(chain) == 1 ? 1 : 0;
}

int OriginTls::keep_session(SSL* tls, SSL_SESSION* session) {
  const char* host = SSL_get_servername(tls, TLSEXT_NAMETYPE_host_name);
  if (host == nullptr) return 0;
  static_cast<OriginTls*>(SSL_CTX_get_app_data(SSL_get_SSL_CTX(tls)))
      ->sessions_.put(host, Owned<SSL_SESSION>(session));
  return 1;
}

Owned<SSL> OriginTls::connect_to(const std::string& host, Versions offered) {
  Owned<SSL> tls(SSL_new(context_.get()));
  const std::string_view protocols = offered == Versions::http1 ? kHttp1 : kBoth;
  if (!tls || !expect_name(tls.get(), host) ||
      SSL_set_alpn_protos(tls.get(), reinterpret_cast<const unsigned char*>(protocols.data()),
                          static_cast<unsigned>(protocols.size())) != 0) {
    ERR_clear_error();
    return nullptr;
  }
  if (const auto* session = sessions_.find(host);
      session != nullptr && SSL_SESSION_is_resumable(session->get()) == 1) {
    SSL_set_session(tls.get(), session->get());
  }
  SSL_set_connect_state(tls.get());
  return tls;
}

std::string certificate_fault(const SSL* tls) {
  const long result = SSL_get_verify_result(tls);
  return result == X509_V_OK ? "" : X509_verify_cert_error_string(result);
}

}  // namespace postern::proxy
