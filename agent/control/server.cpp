#include "agent/control/server.hpp"

#include <sys/socket.h>

#include <array>

#include "agent/core/leases/ledger.hpp"
#include "common/host/unix_socket.hpp"
#include "common/json_codec.hpp"
#include "common/terminal_text.hpp"

namespace postern {
namespace {

// For a client that has stopped sending, or reading.
constexpr std::chrono::seconds kIdle{60};
constexpr std::chrono::milliseconds kMaxPause{200};

}  // namespace

struct ControlServer::Connection {
  Connection(EventLoop& loop, Descriptor accepted)
      : socket(std::move(accepted)), watch(loop, socket.get()), idle(loop) {}

  Descriptor socket;
  Watch watch;
  Timer idle;
  ucred peer{.uid = static_cast<uid_t>(-1)};
  RequestReader reader;
  std::string unsent;
};

ControlReply error_reply(unsigned status, std::string_view message) {
  return {status, boost::json::serialize(boost::json::object{{"error", for_terminal(message)}})};
}

ControlServer::ControlServer(EventLoop& loop, fs::path path, Handler handler)
    : loop_(loop),
      path_(std::move(path)),
      handler_(std::move(handler)),
      listener_(listen_at(path_)),
      watch_(loop, listener_.get()),
      pause_(loop) {
  accept();
}

ControlServer::~ControlServer() {
  ::unlink(path_.c_str());
}

void ControlServer::accept() {
  Descriptor socket(::accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!socket && errno != EAGAIN) return pause_.start(std::chrono::milliseconds(100), [this] { accept(); });
  watch_.when_readable([this] { accept(); });
  if (!socket) return;
  Connection& connection = connections_.emplace_back(loop_, std::move(socket));
  socklen_t size = sizeof connection.peer;
  ::getsockopt(connection.socket.get(), SOL_SOCKET, SO_PEERCRED, &connection.peer, &size);
  // The socket's mode says the same, unless someone has changed it.
  if (connection.peer.uid != 0) return answer(connection, error_reply(403, "only root may use the agent"));
  read(connection);
}

void ControlServer::read(Connection& connection) {
  std::array<char, 65536> buffer;
  const ssize_t count = ::recv(connection.socket.get(), buffer.data(), buffer.size(), 0);
  if (count == 0 || (count < 0 && errno != EAGAIN)) return close(connection);
  std::optional<ControlRequest> request;
  try {
    if (count > 0) request = connection.reader.feed({buffer.data(), static_cast<std::size_t>(count)});
  } catch (const Error& error) {
    return answer(connection, error_reply(400, error.what()));
  }
  if (request) {
    return handle(
        connection,
        [this, request = std::move(*request), caller = connection.peer.pid] {
          return handler_(request, caller);
        },
        std::chrono::milliseconds(10));
  }
  connection.idle.start(kIdle, [this, &connection] { close(connection); });
  connection.watch.when_readable([this, &connection] { read(connection); });
}

// A request that waits for a provider or a survey is put again and again, and holds up no other.
void ControlServer::handle(Connection& connection, const std::function<ControlReply()>& attempt,
                           std::chrono::milliseconds pause) {
  try {
    const ControlReply reply = attempt();
    reply.later ? handle(connection, reply.later, std::chrono::milliseconds(1)) : answer(connection, reply);
  } catch (const StillMinting&) {
    connection.idle.start(pause, [this, &connection, attempt, pause] {
      handle(connection, attempt, std::min(pause * 5 / 4 + std::chrono::milliseconds(1), kMaxPause));
    });
  }
}

void ControlServer::answer(Connection& connection, const ControlReply& reply) {
  connection.unsent = format_reply(reply);
  write(connection);
}

void ControlServer::write(Connection& connection) {
  const ssize_t count =
      ::send(connection.socket.get(), connection.unsent.data(), connection.unsent.size(), MSG_NOSIGNAL);
  if (count > 0) connection.unsent.erase(0, static_cast<std::size_t>(count));
  if (connection.unsent.empty() || (count < 0 && errno != EAGAIN)) return close(connection);
  connection.idle.start(kIdle, [this, &connection] { close(connection); });
  connection.watch.when_writable([this, &connection] { write(connection); });
}

void ControlServer::close(const Connection& connection) {
  connections_.remove_if([&](const Connection& other) { return &other == &connection; });
}

}  // namespace postern
