// A message's first byte is its channel: 0 to 2 are the standard files, and 3 carries the final Status.
// Version 5 of the protocol adds 255, which closes a channel. Without it, input could never end.
#include "kube-client/exec_stream.hpp"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/websocket/ssl.hpp>
#include <boost/beast/websocket/stream.hpp>
#include <boost/json/parse.hpp>

#include "common/words.hpp"
#include "kube-client/connection.hpp"

namespace postern::kube {

namespace websocket = beast::websocket;

struct ExecStream::State {
  explicit State(std::unique_ptr<Connection> given)
      : connection(std::move(given)), socket(connection->tls_stream()), ping_timer(socket.get_executor()) {}

  std::unique_ptr<Connection> connection;
  websocket::stream<Connection::Stream&, false> socket;
  asio::steady_timer ping_timer;
  bool is_dropped = false;
};

namespace {

constexpr std::string_view kExecProtocol = "v5.channel.k8s.io";
constexpr std::chrono::seconds kPingInterval{15};
constexpr std::size_t kFrameBytes = 65536;

int exit_status_in(std::string_view text) {
  boost::system::error_code error;
  const boost::json::value status = boost::json::parse(text, error);
  const auto text_at = [&](const boost::json::value& root, std::string_view pointer) {
    const boost::json::value* found = root.find_pointer(pointer, error);
    return found != nullptr && found->is_string() ? std::string_view(found->get_string())
                                                  : std::string_view();
  };
  if (text_at(status, "/status") == "Success") return 0;
  if (const auto* causes = status.find_pointer("/details/causes", error);
      causes != nullptr && causes->is_array()) {
    for (const boost::json::value& cause : causes->get_array()) {
      const auto code = parse_decimal(text_at(cause, "/message"));
      if (code && std::in_range<int>(*code) && text_at(cause, "/reason") == "ExitCode")
        return static_cast<int>(*code);
    }
  }
  throw Error("cannot run a command in the pod: {}", printable(status_message(text).substr(0, 1000)));
}

void require_unbroken(const beast::error_code& error) {
  if (error) throw Error("the connection to the pod broke while a command ran: {}", error.message());
}

// Load balancers drop a connection that is silent. Beast's own pings demand a prompt answer, which cannot
// come while either side has stopped reading.
Async<> send_pings(std::shared_ptr<ExecStream::State> state) {
  for (beast::error_code error; !error && !state->is_dropped;) {
    state->ping_timer.expires_after(kPingInterval);
    co_await state->ping_timer.async_wait(into(error));
    if (!state->is_dropped) co_await state->socket.async_ping({}, into(error));
  }
}

}  // namespace

std::optional<ExecFrame> parse_exec_frame(std::string_view message) {
  if (message.size() < 2) return std::nullopt;
  const std::string_view bytes = message.substr(1);
  if (message[0] == 1) return ExecFrame{ExecFrame::Kind::output, std::string(bytes)};
  if (message[0] == 2) return ExecFrame{ExecFrame::Kind::errors, std::string(bytes)};
  if (message[0] == 3) return ExecFrame{.kind = ExecFrame::Kind::exit, .status = exit_status_in(bytes)};
  return std::nullopt;
}

Async<ExecStream> open_exec(std::unique_ptr<Connection> connection, const Route& route,
                            const Credentials& credentials, std::string target) {
  const auto state = std::make_shared<ExecStream::State>(std::move(connection));
  http::fields fields;
  route.add_headers(fields, credentials);
  fields.set(http::field::sec_websocket_protocol, kExecProtocol);
  state->socket.set_option(websocket::stream_base::decorator([fields](websocket::request_type& request) {
    request.erase(http::field::user_agent);
    for (const auto& field : fields) request.insert(field.name_string(), field.value());
  }));
  websocket::response_type reply;
  beast::error_code error;
  const std::string host = route.url.authority();
  co_await state->socket.async_handshake(reply, host, target, into(error));
  if (error == websocket::error::upgrade_declined)
    throw ApiRefusal(reply.result_int(), status_message(reply.body()));
  route.require(error);
  if (reply[http::field::sec_websocket_protocol] != kExecProtocol)
    throw Error("the API server does not speak {}, which Kubernetes has from 1.30", kExecProtocol);

  state->connection->tls_stream().next_layer().expires_never();
  state->socket.binary(true);
  state->socket.auto_fragment(false);
  state->socket.write_buffer_bytes(kFrameBytes);
  asio::co_spawn(state->socket.get_executor(), send_pings(state), asio::detached);
  co_return ExecStream(state);
}

Async<ExecFrame> ExecStream::read() {
  const std::shared_ptr<State> state = state_;
  for (beast::flat_buffer message;; message.clear()) {
    beast::error_code error;
    co_await state->socket.async_read(message, into(error));
    require_unbroken(error);
    if (auto frame = parse_exec_frame({static_cast<const char*>(message.data().data()), message.size()}))
      co_return std::move(*frame);
  }
}

Async<> ExecStream::write_input(std::string_view bytes) {
  const std::shared_ptr<State> state = state_;
  const std::string message = bytes.empty() ? std::string{'\xff', '\0'} : '\0' + std::string(bytes);
  beast::error_code error;
  co_await state->socket.async_write(asio::buffer(message), into(error));
  require_unbroken(error);
}

void ExecStream::drop() {
  if (!state_) return;
  state_->is_dropped = true;
  state_->ping_timer.cancel();
  state_->connection->tls_stream().next_layer().close();
}

}  // namespace postern::kube
