// One verified TLS connection to the API server.
#pragma once

#include <boost/asio/ssl/context.hpp>
#include <boost/beast/core.hpp>
#include <boost/beast/http.hpp>
#include <boost/beast/ssl.hpp>

#include "sdk/backends/kubernetes/wire/api.hpp"

namespace postern::harness {

namespace asio = boost::asio;
namespace beast = boost::beast;
namespace http = beast::http;

class Connection {
 public:
  using Stream = beast::ssl_stream<beast::tcp_stream>;

  Connection(const ClusterAccess& access, const Login& login);

  // Starts an operation with a handler, and waits for it, up to the limit for one request.
  beast::error_code attempt(const auto& start) {
    beast::error_code result;
    stream.next_layer().expires_after(std::chrono::seconds(90));
    start([&](beast::error_code error, auto&&...) { result = error; });
    context.restart();
    context.run();
    return result;
  }
  void require(beast::error_code error) const;
  void add_headers(http::fields& fields) const;

  asio::io_context context{1};
  asio::ssl::context tls;
  Stream stream;

 private:
  void tunnel();

  const ClusterAccess& access_;
  const Login& login_;
};

// Speaks the exec protocol on it.
std::optional<int> exec_on(Connection& connection, const std::string& host, const std::string& target,
                           ExecStreams& streams);

}  // namespace postern::harness
