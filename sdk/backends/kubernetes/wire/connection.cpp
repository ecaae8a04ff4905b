#include "sdk/backends/kubernetes/wire/connection.hpp"

#include <tuple>

#include "common/version.hpp"

namespace postern::harness {
namespace {

asio::ssl::context tls_for(const ClusterAccess& access, const Login& login) {
  asio::ssl::context tls(asio::ssl::context::tls_client);
  beast::error_code error;
  const auto require = [&](std::string_view what) {
    if (error) throw Error("cannot use {} for the API server: {}", what, error.message());
  };
  ::SSL_CTX_set_min_proto_version(tls.native_handle(), TLS1_2_VERSION);
  tls.set_verify_mode(asio::ssl::verify_peer);
  if (access.authorities.empty()) {
    std::ignore = tls.set_default_verify_paths(error);
  } else {
    std::ignore = tls.add_certificate_authority(asio::buffer(access.authorities), error);
  }
  require("the certificate authority");
  if (login.certificate.empty()) return tls;
  std::ignore = tls.use_certificate_chain(asio::buffer(login.certificate), error);
  require("the client certificate");
  std::ignore = tls.use_private_key(asio::buffer(login.key), asio::ssl::context::pem, error);
  require("the client key");
  return tls;
}

}  // namespace

Connection::Connection(const ClusterAccess& access, const Login& login)
    : tls(tls_for(access, login)), stream(context, tls), access_(access), login_(login) {
  const WebAddress& first = access.proxy ? *access.proxy : access.server;
  beast::error_code error;
  const auto addresses = asio::ip::tcp::resolver(context).resolve(first.host, first.port, error);
  require(error);
  require(attempt([&](auto done) { stream.next_layer().async_connect(addresses, done); }));
  std::ignore = stream.next_layer().socket().set_option(asio::ip::tcp::no_delay(true), error);
  if (access.proxy) tunnel();

  SSL* const session = stream.native_handle();
  const char* const name = access.server_name.c_str();
  if (::X509_VERIFY_PARAM_set1_ip_asc(::SSL_get0_param(session), name) != 1 &&
      (::SSL_set1_host(session, name) != 1 || SSL_set_tlsext_host_name(session, name) != 1)) {
    throw Error("{} cannot be the name of the API server", printable(name));
  }
  ::ERR_clear_error();
  require(attempt([&](auto done) { stream.async_handshake(asio::ssl::stream_base::client, done); }));
}

void Connection::tunnel() {
  http::request<http::empty_body> request(http::verb::connect, access_.server.authority(), 11);
  request.set(http::field::host, request.target());
  require(attempt([&](auto done) { http::async_write(stream.next_layer(), request, done); }));
  beast::flat_buffer buffer;
  http::response_parser<http::empty_body> reply;
  reply.skip(true);
  require(attempt([&](auto done) { http::async_read(stream.next_layer(), buffer, reply, done); }));
  if (reply.get().result_int() / 100 != 2)
    throw Error("the proxy answered {} to CONNECT {}", reply.get().result_int(), access_.server.authority());
}

void Connection::require(beast::error_code error) const {
  if (error) throw Error("cannot reach the API server at {}: {}", access_.url, error.message());
}

void Connection::add_headers(http::fields& fields) const {
  fields.set(http::field::user_agent, fmt::format("postern/{}", kVersion));
  if (!login_.token.empty()) fields.set(http::field::authorization, "Bearer " + login_.token);
  for (const auto& [name, value] : access_.impersonation) fields.insert(name, printable(value));
}

}  // namespace postern::harness
