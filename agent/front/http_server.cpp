#include "agent/front/http_server.hpp"

#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <list>

#include "common/error.hpp"

namespace postern {
namespace {

namespace http = boost::beast::http;
using HttpSocket = boost::asio::generic::stream_protocol::socket;

// For a client that has stopped sending, or reading.
constexpr std::chrono::seconds kIdleTimeout{60};
constexpr std::size_t kMaxHeadBytes = 16384;

class HttpConnection {
 public:
  HttpConnection(EventLoop& loop, Descriptor accepted)
      : socket_(loop.context(), HttpSocket::protocol_type(AF_UNSPEC, 0), accepted.get()), idle_(loop) {
    accepted.release();
  }

  void close() { socket_.close(); }

  Async<> serve(const HttpService& service) {
    ucred peer{.uid = static_cast<uid_t>(-1)};
    socklen_t size = sizeof peer;
    ::getsockopt(socket_.native_handle(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
    HttpReply reply;
    try {
      // The socket's mode says the same, unless someone has changed it.
      if (service.is_for_root && peer.uid != 0) {
        reply = service.refuse(403, "only root may use the agent");
      } else if (std::optional<HttpRequest> request = co_await read(service.max_body_bytes)) {
        request->peer = peer;
        reply = co_await service.answer(std::move(*request));
      }
    } catch (const Error& error) {
      reply = service.refuse(400, error.what());
    } catch (const std::exception& error) {
      reply = service.refuse(500, error.what());
    }
    if (socket_.is_open()) co_await write(std::move(reply), service.content_type);
  }

 private:
  // Nothing, with the socket closed, if the client has gone.
  Async<std::optional<HttpRequest>> read(std::size_t max_body_bytes) {
    http::request_parser<http::string_body> parser;
    parser.header_limit(kMaxHeadBytes);
    parser.body_limit(max_body_bytes);
    boost::beast::flat_buffer buffer(4 * kMaxHeadBytes);
    // Beast reads no more at a time than there is room for.
    buffer.reserve(max_body_bytes > 0 ? buffer.max_size() : 0);
    boost::system::error_code error;
    while (!error && !parser.is_done()) {
      idle_.start(kIdleTimeout, [this] { close(); });
      co_await http::async_read_some(socket_, buffer, parser,
                                     boost::asio::redirect_error(boost::asio::use_awaitable, error));
    }
    idle_.cancel();
    if (!error) {
      auto request = parser.release();
      co_return HttpRequest{std::string(request.method_string()), std::string(request.target()),
                            std::move(request.body())};
    }
    const bool has_left = error == http::error::end_of_stream || error == http::error::partial_message;
    if (socket_.is_open() && !has_left) throw Error("not valid HTTP, or too large: {}", error.message());
    close();
    co_return std::nullopt;
  }

  Async<> write(HttpReply reply, const std::string& content_type) {
    http::response<http::string_body> response(http::int_to_status(reply.status), 11, std::move(reply.body));
    response.set(http::field::content_type, content_type);
    response.keep_alive(false);
    response.prepare_payload();
    http::response_serializer<http::string_body> serializer(response);
    for (boost::system::error_code error; !error && !serializer.is_done();) {
      idle_.start(kIdleTimeout, [this] { close(); });
      co_await http::async_write_some(socket_, serializer,
                                      boost::asio::redirect_error(boost::asio::use_awaitable, error));
    }
  }

  HttpSocket socket_;
  Timer idle_;
};

Async<> serve_connection(std::shared_ptr<HttpConnection> connection, const HttpService& service) {
  co_await connection->serve(service);
}

}  // namespace

Async<> serve_http(EventLoop& loop, Descriptor listener, HttpService service) {
  std::list<std::weak_ptr<HttpConnection>> connections;
  for (;;) {
    Descriptor socket = co_await accept(loop, listener);
    connections.remove_if([](const auto& connection) { return connection.expired(); });
    if (connections.size() == service.max_connections) {
      connections.front().lock()->close();
      connections.pop_front();
    }
    auto connection = std::make_shared<HttpConnection>(loop, std::move(socket));
    connections.push_back(connection);
    spawn(loop, serve_connection(std::move(connection), service));
    if (service.pause.count() > 0) co_await sleep_for(service.pause);
  }
}

}  // namespace postern
