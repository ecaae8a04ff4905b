#include "agent/control/probe_server.hpp"

#include <sys/socket.h>

#include <array>

#include "common/error.hpp"

namespace postern {
namespace {

constexpr std::size_t kMaxConnections = 64;
constexpr std::size_t kMaxRequestBytes = 16384;

Descriptor listen_on(const Endpoint& endpoint) {
  sockaddr_storage address{};
  const socklen_t size = endpoint.to_sockaddr(address);
  Descriptor socket(::socket(address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int on = 1;
  const bool listening = socket &&
                         ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
                         ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), size) == 0 &&
                         ::listen(socket.get(), SOMAXCONN) == 0;
  check(listening ? 0 : -1, "listen for probes and metrics at {}", endpoint.text());
  return socket;
}

std::string format_text_reply(const ControlReply& reply) {
  return fmt::format(
      "HTTP/1.1 {} {}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\nContent-Length: "
      "{}\r\nConnection: close\r\n\r\n{}",
      reply.status, reply.status == 200 ? "OK" : "Error", reply.body.size(), reply.body);
}

}  // namespace

struct ProbeServer::Connection {
  Connection(EventLoop& loop, Descriptor accepted) : socket(std::move(accepted)), watch(loop, socket.get()) {}

  Descriptor socket;
  Watch watch;
  RequestReader reader;
  std::size_t received = 0;
  std::string unsent;
};

ProbeServer::ProbeServer(EventLoop& loop, const Endpoint& endpoint, Handler handler)
    : loop_(loop),
      handler_(std::move(handler)),
      listener_(listen_on(endpoint)),
      watch_(loop, listener_.get()),
      pause_(loop) {
  accept();
}

ProbeServer::~ProbeServer() = default;

void ProbeServer::accept() {
  watch_.when_readable([this] {
    Descriptor socket(::accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    // This bounds what a flood can take of the loop's time.
    pause_.start(std::chrono::milliseconds(5), [this] { accept(); });
    if (!socket) return;
    if (connections_.size() == kMaxConnections) connections_.pop_front();
    read(connections_.emplace_back(loop_, std::move(socket)));
  });
}

void ProbeServer::read(Connection& connection) {
  connection.watch.when_readable([this, &connection] {
    std::array<char, 4096> buffer;
    const ssize_t count = ::recv(connection.socket.get(), buffer.data(), buffer.size(), 0);
    if (count < 0 && errno == EAGAIN) return read(connection);
    if (count <= 0 || (connection.received += static_cast<std::size_t>(count)) > kMaxRequestBytes)
      return close(connection);
    std::optional<ControlRequest> request;
    try {
      request = connection.reader.feed({buffer.data(), static_cast<std::size_t>(count)});
    } catch (const Error&) {
      return close(connection);
    }
    if (!request) return read(connection);
    const std::string path = request->target.substr(0, request->target.find('?'));
    connection.unsent =
        format_text_reply(request->method == "GET" ? handler_(path) : ControlReply{405, "use GET\n"});
    write(connection);
  });
}

void ProbeServer::write(Connection& connection) {
  connection.watch.when_writable([this, &connection] {
    const ssize_t count =
        ::send(connection.socket.get(), connection.unsent.data(), connection.unsent.size(), MSG_NOSIGNAL);
    if (count > 0) connection.unsent.erase(0, static_cast<std::size_t>(count));
    if (connection.unsent.empty() || (count < 0 && errno != EAGAIN)) return close(connection);
    write(connection);
  });
}

void ProbeServer::close(const Connection& connection) {
  connections_.remove_if([&](const Connection& other) { return &other == &connection; });
}

}  // namespace postern
