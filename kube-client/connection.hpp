// One verified connection to the API server. Only this folder includes it, since it brings in Beast.
#pragma once

#include <utility>
// Boost 1.81's awaitable.hpp needs <utility> first.
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/ssl/context.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/tcp_stream.hpp>
#include <boost/beast/http/basic_dynamic_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/ssl/ssl_stream.hpp>

#include "common/url/url.hpp"
#include "kube-client/client.hpp"

namespace postern::kube {

namespace asio = boost::asio;
namespace beast = boost::beast;
namespace http = beast::http;

using Deadline = std::chrono::steady_clock::time_point;
using ReplyParser = http::response_parser<http::basic_dynamic_body<beast::flat_buffer>>;

// Makes an operation awaitable, with its failure in `error` and not thrown.
inline auto into(beast::error_code& error) {
  return asio::redirect_error(asio::use_awaitable, error);
}

// A Server, with its URLs taken apart.
struct Route {
  explicit Route(Server given);

  bool is_tls() const { return url.scheme == "https"; }
  // Throws "cannot reach the API server" if there is an error.
  void require(const beast::error_code& error) const;
  void add_headers(http::fields& fields, const Credentials& credentials) const;

  Server server;
  Url url;  // its path has no slash at the end
  std::optional<Url> proxy;
};

class Connection {
 public:
  using Stream = beast::ssl_stream<beast::tcp_stream>;

  // The deadline holds for later operations too.
  static Async<std::unique_ptr<Connection>> open(const Route& route, const Credentials& credentials,
                                                 Deadline deadline);
  Connection(const asio::any_io_executor& executor, const Route& route, const Credentials& credentials);

  // Would these credentials have made the same TLS session?
  bool suits(const Credentials& credentials) const;
  bool has_unread_bytes() const { return buffer_.size() > 0; }
  void set_deadline(Deadline deadline) { stream_.next_layer().expires_at(deadline); }
  Async<beast::error_code> write(std::string_view bytes);
  // Takes the reply's head, or the next piece of its body.
  Async<beast::error_code> read_some(ReplyParser& reply);
  Stream& tls_stream() { return stream_; }

 private:
  Async<> connect(const Route& route);
  Async<> tunnel(const Route& route);
  Async<> start_tls(const Route& route);

  std::string authorities_;
  std::string certificate_;
  asio::ssl::context tls_;
  Stream stream_;
  beast::flat_buffer buffer_;
  bool is_encrypted_ = false;
};

// Upgrades the connection to the exec protocol.
Async<ExecStream> open_exec(std::unique_ptr<Connection> connection, const Route& route,
                            const Credentials& credentials, std::string target);

}  // namespace postern::kube
