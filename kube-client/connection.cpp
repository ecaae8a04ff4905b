#include "kube-client/connection.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/x509v3.h>

#include <boost/asio/write.hpp>
#include <boost/beast/http/read.hpp>
#include <tuple>

#include "common/address.hpp"
#include "common/version.hpp"
#include "common/words.hpp"

namespace postern::kube {
namespace {

using Tcp = asio::ip::tcp;

constexpr std::chrono::seconds kConnectTimeout{20};
// It bounds a reply's head. Beast throws on a field of 64 KiB or more.
constexpr std::size_t kMaxBufferBytes = 65000;

Url parse_server_url(const std::string& text) {
  std::optional<Url> url = Url::parse(text);
  if (!url || url->port == 0 || !url->query.empty() || !url->fragment.empty())
    throw Error("{} is not the URL of a server", quote(text));
  if (url->path.ends_with('/')) url->path.pop_back();
  return *url;
}

asio::ssl::context tls_context(const Credentials& credentials) {
  asio::ssl::context tls(asio::ssl::context::tls_client);
  beast::error_code error;
  const auto require = [&](std::string_view what) {
    if (error) throw Error("cannot use {} for the API server: {}", what, error.message());
  };
  ::SSL_CTX_set_min_proto_version(tls.native_handle(), TLS1_2_VERSION);
  // As for kubectl, an authority need not be a root.
  ::X509_VERIFY_PARAM_set_flags(::SSL_CTX_get0_param(tls.native_handle()), X509_V_FLAG_PARTIAL_CHAIN);
  tls.set_verify_mode(asio::ssl::verify_peer);
  if (credentials.authorities.empty()) {
    std::ignore = tls.set_default_verify_paths(error);
  } else {
    std::ignore = tls.add_certificate_authority(asio::buffer(credentials.authorities), error);
  }
  require("the certificate authority");
  if (credentials.certificate.empty()) return tls;
  std::ignore = tls.use_certificate_chain(asio::buffer(credentials.certificate), error);
  require("the client certificate");
  std::ignore = tls.use_private_key(asio::buffer(credentials.key.reveal()), asio::ssl::context::pem, error);
  require("the client key");
  return tls;
}

// A watch is silent for minutes, so only probes can tell that its server has died.
void tune_socket(int socket) {
  const auto set = [&](int level, int option, int value) {
    check(::setsockopt(socket, level, option, &value, sizeof value), "set up a socket to the API server");
  };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, 15);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 5);
}

}  // namespace

Route::Route(Server given) : server(std::move(given)), url(parse_server_url(server.url)) {
  if (!server.proxy_url.empty()) proxy = parse_server_url(server.proxy_url);
  if (proxy && proxy->scheme != "http") throw Error("the proxy {} must be http://", quote(server.proxy_url));
  const std::optional<Address> address = Address::parse(url.host);
  if (!is_tls() && (url.scheme != "http" || proxy || !address || !address->is_loopback()))
    throw Error("the API server {} must be https://, unless it is a loopback address", quote(server.url));
}

void Route::require(const beast::error_code& error) const {
  if (error) throw Error("cannot reach the API server at {}: {}", server.url, error.message());
}

void Route::add_headers(http::fields& fields, const Credentials& credentials) const {
  const auto add = [&](std::string_view name, std::string_view value) {
    if (value.size() > kMaxBufferBytes) throw Error("the {} header for the API server is too long", name);
    fields.insert(name, value);
  };
  const std::string_view token = credentials.token.reveal();
  if (printable(token) != token) throw Error("the token for the API server has a control character");
  add("User-Agent", fmt::format("postern/{}", kVersion));
  if (!token.empty()) add("Authorization", fmt::format("Bearer {}", token));
  for (const auto& [name, value] : server.headers) add(name, printable(value));
}

Connection::Connection(const asio::any_io_executor& executor, const Route& route,
                       const Credentials& credentials)
    : authorities_(credentials.authorities),
      certificate_(credentials.certificate),
      tls_(route.is_tls() ? tls_context(credentials) : asio::ssl::context(asio::ssl::context::tls_client)),
      stream_(executor, tls_),
      buffer_(kMaxBufferBytes) {
  buffer_.reserve(kMaxBufferBytes);
}

Async<std::unique_ptr<Connection>> Connection::open(const Route& route, const Credentials& credentials,
                                                    Deadline deadline) {
  auto connection = std::make_unique<Connection>(co_await asio::this_coro::executor, route, credentials);
  connection->set_deadline(std::min(deadline, std::chrono::steady_clock::now() + kConnectTimeout));
  co_await connection->connect(route);
  if (route.proxy) co_await connection->tunnel(route);
  if (route.is_tls()) co_await connection->start_tls(route);
  connection->set_deadline(deadline);
  co_return connection;
}

Async<> Connection::connect(const Route& route) {
  const Url& first = route.proxy ? *route.proxy : route.url;
  beast::error_code error;
  std::vector<Tcp::endpoint> endpoints{{asio::ip::make_address(first.host, error), first.port}};
  if (error) {
    Tcp::resolver resolver(stream_.get_executor());
    const auto found = co_await resolver.async_resolve(first.host, std::to_string(first.port), into(error));
    route.require(error);
    endpoints.assign(found.begin(), found.end());
  }
  co_await stream_.next_layer().async_connect(endpoints, into(error));
  route.require(error);
  tune_socket(stream_.next_layer().socket().native_handle());
}

Async<> Connection::tunnel(const Route& route) {
  const std::string authority = route.url.authority();
  route.require(co_await write(fmt::format("CONNECT {0} HTTP/1.1\r\nHost: {0}\r\n\r\n", authority)));
  ReplyParser reply;
  reply.skip(true);
  while (!reply.is_header_done()) route.require(co_await read_some(reply));
  if (reply.get().result_int() / 100 != 2)
    throw Error("the proxy answered {} to CONNECT {}", reply.get().result_int(), authority);
  // Bytes that came in the clear must never pass for the server's.
  buffer_.clear();
}

Async<> Connection::start_tls(const Route& route) {
  SSL* const session = stream_.native_handle();
  const std::string& name = route.server.tls_name.empty() ? route.url.host : route.server.tls_name;
  ::SSL_set_hostflags(session, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  // A zero byte would cut the name short, and OpenSSL checks nothing against an empty name.
  if (printable(name) != name ||
      (::X509_VERIFY_PARAM_set1_ip_asc(::SSL_get0_param(session), name.c_str()) != 1 &&
       (::SSL_set1_host(session, name.c_str()) != 1 ||
        SSL_set_tlsext_host_name(session, name.c_str()) != 1))) {
    throw Error("{} cannot be the name of the API server", printable(name));
  }
  ::ERR_clear_error();
  beast::error_code error;
  co_await stream_.async_handshake(asio::ssl::stream_base::client, into(error));
  if (const long verdict = ::SSL_get_verify_result(session); verdict != X509_V_OK) {
    throw Error("cannot reach the API server at {}: certificate verify failed: {}", route.server.url,
                ::X509_verify_cert_error_string(verdict));
  }
  route.require(error);
  is_encrypted_ = true;
}

bool Connection::suits(const Credentials& credentials) const {
  return authorities_ == credentials.authorities && certificate_ == credentials.certificate;
}

Async<beast::error_code> Connection::write(std::string_view bytes) {
  beast::error_code error;
  if (is_encrypted_) {
    co_await asio::async_write(stream_, asio::buffer(bytes), into(error));
  } else {
    co_await asio::async_write(stream_.next_layer(), asio::buffer(bytes), into(error));
  }
  co_return error;
}

Async<beast::error_code> Connection::read_some(ReplyParser& reply) {
  reply.header_limit(kMaxBufferBytes);
  beast::error_code error;
  if (is_encrypted_) {
    co_await http::async_read_some(stream_, buffer_, reply, into(error));
  } else {
    co_await http::async_read_some(stream_.next_layer(), buffer_, reply, into(error));
  }
  co_return error;
}

}  // namespace postern::kube
