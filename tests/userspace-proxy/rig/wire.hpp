// Blocking connections on loopback, with which a test plays client and origin by turns. Failures throw Error.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "common/address.hpp"
#include "common/descriptor.hpp"
#include "tests/userspace-proxy/rig/certificates.hpp"
#include "userspace-proxy/tls/openssl.hpp"

namespace postern::rig {

// `truncated` is TLS that stopped without close_notify.
enum class Ending : std::uint8_t { clean, truncated, reset };

struct HttpMessage {
  std::string head;
  std::string body;
  std::string trailers;

  int status() const { return std::stoi(head.substr(9, 3)); }
};

class Wire {
 public:
  explicit Wire(Descriptor socket);

  int fd() const { return socket_.get(); }
  SSL* tls() const { return tls_.get(); }
  void connect(const Endpoint& endpoint);
  // Verifies strictly. `protocols` is ALPN in its wire form.
  void connect_tls(const std::string& server_name, const std::string& authority,
                   std::string_view protocols = {}, ssl_session_st* session = nullptr);
  void accept_tls(SSL_CTX* context);

  void send(std::string_view bytes);
  void end_output();
  void reset();

  std::string read(std::size_t size);
  std::string read_through(std::string_view mark);
  std::string read_head() { return read_through("\r\n\r\n"); }
  // With a body if it has a length or is chunked.
  HttpMessage read_message();
  // Reads until the connection ends; rest() is what came.
  Ending await_end();
  const std::string& rest() const { return unread_; }

 private:
  bool read_more();

  Descriptor socket_;
  proxy::Owned<SSL> tls_;
  std::string unread_;
  Ending ending_ = Ending::clean;
};

Descriptor bind_loopback(int type, const std::string& address = "127.0.0.1", std::uint16_t port = 0);
Endpoint endpoint_of(int socket);
void await_readable(int fd);

// Accepts only when the test says so.
class Origin {
 public:
  Origin();
  explicit Origin(const Identity& identity);

  std::uint16_t port() const { return endpoint_of(listener_.get()).port; }
  int listener() const { return listener_.get(); }
  SSL_CTX* context() const { return context_.get(); }
  bool was_dialled() const;
  // With the handshake, if it has an identity.
  Wire accept();

 private:
  Descriptor listener_;
  proxy::Owned<SSL_CTX> context_;
};

// The first flight of a real client.
std::string client_hello(const std::string& server_name);
// Bytes in which a slip or a swap shows.
std::string pattern(std::size_t size);

}  // namespace postern::rig
