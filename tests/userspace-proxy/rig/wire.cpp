#include "tests/userspace-proxy/rig/wire.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <poll.h>

#include <array>

#include "common/error.hpp"

namespace postern::rig {
namespace {

using proxy::Owned;
using proxy::take_openssl_error;

constexpr int kTimeoutSeconds = 60;

Owned<X509> next_certificate(const Owned<BIO>& pem) {
  return Owned<X509>(PEM_read_bio_X509(pem.get(), nullptr, nullptr, nullptr));
}

}  // namespace

Wire::Wire(Descriptor socket) : socket_(std::move(socket)) {
  const timeval timeout{.tv_sec = kTimeoutSeconds};
  const int on = 1;
  ::setsockopt(fd(), SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
  ::setsockopt(fd(), SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
  ::setsockopt(fd(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

void Wire::connect_tls(const std::string& server_name, const std::string& authority,
                       std::string_view protocols, SSL_SESSION* session) {
  const Owned<SSL_CTX> context(SSL_CTX_new(TLS_client_method()));
  X509_STORE_add_cert(SSL_CTX_get_cert_store(context.get()),
                      next_certificate(proxy::read_from(authority)).get());
  X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context.get()), X509_V_FLAG_X509_STRICT);
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  tls_.reset(SSL_new(context.get()));
  SSL_set_fd(tls(), fd());
  SSL_set_session(tls(), session);
  SSL_set_alpn_protos(tls(), reinterpret_cast<const unsigned char*>(protocols.data()), protocols.size());
  SSL_set_tlsext_host_name(tls(), server_name.c_str());
  SSL_set1_host(tls(), server_name.c_str());
  if (SSL_connect(tls()) != 1) throw Error("handshake: {}", take_openssl_error("the connection ended"));
}

void Wire::accept_tls(SSL_CTX* context) {
  tls_.reset(SSL_new(context));
  SSL_set_fd(tls(), fd());
  if (SSL_accept(tls()) != 1) throw Error("handshake: {}", take_openssl_error("the connection ended"));
}

void Wire::send(std::string_view bytes) {
  while (!bytes.empty()) {
    const long sent = tls_ ? SSL_write(tls(), bytes.data(), static_cast<int>(bytes.size()))
                           : ::send(fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    bytes.remove_prefix(check(sent > 0 ? sent : -1, "send"));
  }
}

void Wire::end_output() {
  if (tls_) SSL_shutdown(tls());
  ::shutdown(fd(), SHUT_WR);
}

void Wire::reset() {
  const linger at_once{.l_onoff = 1};
  ::setsockopt(fd(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  socket_.reset();
}

bool Wire::read_more() {
  std::array<char, 65536> bytes;
  errno = 0;
  const long size =
      tls_ ? SSL_read(tls(), bytes.data(), bytes.size()) : ::recv(fd(), bytes.data(), bytes.size(), 0);
  if (size > 0) {
    unread_.append(bytes.data(), size);
    return true;
  }
  if (errno == EAGAIN) throw Error("nothing came after \"{}\"", printable(unread_.substr(0, 500)));
  if (errno == ECONNRESET) {
    ending_ = Ending::reset;
  } else if (tls_ && SSL_get_error(tls(), static_cast<int>(size)) != SSL_ERROR_ZERO_RETURN) {
    ending_ = Ending::truncated;
  }
  ERR_clear_error();
  return false;
}

std::string Wire::read(std::size_t size) {
  while (unread_.size() < size) {
    if (!read_more()) throw Error("the connection ended after \"{}\"", printable(unread_.substr(0, 500)));
  }
  std::string bytes = unread_.substr(0, size);
  unread_.erase(0, size);
  return bytes;
}

std::string Wire::read_through(std::string_view mark) {
  while (unread_.find(mark) == std::string::npos) {
    if (!read_more()) throw Error("the connection ended after \"{}\"", printable(unread_.substr(0, 500)));
  }
  return read(unread_.find(mark) + mark.size());
}

HttpMessage Wire::read_message() {
  constexpr std::string_view kLength = "\r\nContent-Length: ";
  HttpMessage message{.head = read_head()};
  if (const auto at = message.head.find(kLength); at != std::string::npos) {
    message.body = read(std::stoull(message.head.substr(at + kLength.size())));
  } else if (message.head.find("\r\nTransfer-Encoding: chunked\r\n") != std::string::npos) {
    while (const std::size_t size = std::stoull(read_through("\r\n"), nullptr, 16)) {
      message.body += read(size);
      if (read(2) != "\r\n") throw Error("a chunk does not end its line");
    }
    for (std::string line; (line = read_through("\r\n")) != "\r\n";) message.trailers += line;
  }
  return message;
}

Ending Wire::await_end() {
  while (read_more()) {
  }
  return ending_;
}

Descriptor bind_loopback(int type, const std::string& address, std::uint16_t port) {
  sockaddr_storage storage{};
  const socklen_t length = Endpoint{Address::parse(address).value(), port}.to_sockaddr(storage);
  Descriptor socket(check(::socket(storage.ss_family, type | SOCK_CLOEXEC, 0), "make a socket"));
  check(::bind(socket.get(), reinterpret_cast<sockaddr*>(&storage), length), "bind {}", address);
  return socket;
}

Endpoint endpoint_of(int socket) {
  sockaddr_storage storage{};
  socklen_t length = sizeof storage;
  check(::getsockname(socket, reinterpret_cast<sockaddr*>(&storage), &length), "name a socket");
  return Endpoint::from_sockaddr(storage).value();
}

void Wire::connect(const Endpoint& endpoint) {
  sockaddr_storage storage{};
  const socklen_t length = endpoint.to_sockaddr(storage);
  if (::connect(fd(), reinterpret_cast<sockaddr*>(&storage), length) == 0) return;
  // A refusal by reset can overtake the return of connect().
  if (errno != ECONNRESET) check(-1, "connect to {}", endpoint.text());
  ending_ = Ending::reset;
}

void await_readable(int fd) {
  pollfd wanted{.fd = fd, .events = POLLIN};
  if (::poll(&wanted, 1, kTimeoutSeconds * 1000) != 1) throw Error("nothing came to descriptor {}", fd);
}

Origin::Origin() : listener_(bind_loopback(SOCK_STREAM)) {
  check(::listen(listener_.get(), SOMAXCONN), "listen");
}

Origin::Origin(const Identity& identity) : Origin() {
  context_.reset(SSL_CTX_new(TLS_server_method()));
  const Owned<BIO> chain = proxy::read_from(identity.certificate);
  const Owned<EVP_PKEY> key(
      PEM_read_bio_PrivateKey(proxy::read_from(identity.key).get(), nullptr, nullptr, nullptr));
  SSL_CTX_use_certificate(context_.get(), next_certificate(chain).get());
  SSL_CTX_use_PrivateKey(context_.get(), key.get());
  while (const Owned<X509> issuer = next_certificate(chain))
    SSL_CTX_add1_chain_cert(context_.get(), issuer.get());
  ERR_clear_error();
}

bool Origin::was_dialled() const {
  pollfd wanted{.fd = listener_.get(), .events = POLLIN};
  return ::poll(&wanted, 1, 0) == 1;
}

Wire Origin::accept() {
  await_readable(listener_.get());
  Wire wire(Descriptor(check(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC), "accept")));
  if (context_) wire.accept_tls(context_.get());
  return wire;
}

std::string client_hello(const std::string& server_name) {
  const Owned<SSL_CTX> context(SSL_CTX_new(TLS_client_method()));
  const Owned<SSL> tls(SSL_new(context.get()));
  BIO* output = BIO_new(BIO_s_mem());
  SSL_set_bio(tls.get(), BIO_new(BIO_s_mem()), output);
  if (!server_name.empty()) SSL_set_tlsext_host_name(tls.get(), server_name.c_str());
  SSL_connect(tls.get());
  char* bytes = nullptr;
  const long size = BIO_get_mem_data(output, &bytes);
  return {bytes, static_cast<std::size_t>(size)};
}

std::string pattern(std::size_t size) {
  std::string period;
  for (int number = 0; period.size() < 100003; ++number) period += std::to_string(number) + ' ';
  std::string bytes;
  while (bytes.size() < size) bytes.append(period, 0, size - bytes.size());
  return bytes;
}

}  // namespace postern::rig
