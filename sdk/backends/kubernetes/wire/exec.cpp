// The exec API over WebSocket. A message's first byte is its channel: 0 to 2 are the standard files, and 3
// carries the final Status. Version 5 adds 255, which closes a channel: without it, input could never end.
#include <fcntl.h>

#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/websocket.hpp>
#include <boost/beast/websocket/ssl.hpp>

#include "common/json_codec.hpp"
#include "common/words.hpp"
#include "sdk/backends/kubernetes/wire/connection.hpp"
#include "sdk/backends/kubernetes/wire/end_mark.hpp"
#include "sdk/holder/json_path.hpp"

namespace postern::harness {
namespace {

namespace websocket = beast::websocket;
using File = asio::posix::stream_descriptor;

constexpr std::string_view kProtocol = "v5.channel.k8s.io";
// Load balancers drop a connection that is silent.
constexpr std::chrono::seconds kPingInterval{15};

int status_in(std::string_view text) {
  const boost::json::value status = parse_json(text);
  if (text_at(status, "/status") == "Success") return 0;
  for (const boost::json::value& cause : items_at(status, "/details/causes")) {
    const auto code = parse_decimal(text_at(cause, "/message"));
    if (code && text_at(cause, "/reason") == "ExitCode") return static_cast<int>(*code);
  }
  throw Error("cannot run a command in the pod: {}", printable(text_at(status, "/message").substr(0, 1000)));
}

class ExecStream {
 public:
  explicit ExecStream(Connection& connection) : connection_(connection), socket_(connection.stream) {}

  void open(const std::string& host, const std::string& target) {
    socket_.set_option(websocket::stream_base::decorator([this](websocket::request_type& request) {
      connection_.add_headers(request);
      request.set(http::field::sec_websocket_protocol, kProtocol);
    }));
    websocket::response_type reply;
    const beast::error_code error =
        connection_.attempt([&](auto done) { socket_.async_handshake(reply, host, target, done); });
    if (error == websocket::error::upgrade_declined) throw ApiDenial(reply.result_int(), reply.body());
    connection_.require(error);
    if (reply[http::field::sec_websocket_protocol] != kProtocol)
      throw Error("the API server does not speak {}, which Kubernetes has from 1.30", kProtocol);
    connection_.stream.next_layer().expires_never();
    socket_.binary(true);
    socket_.auto_fragment(false);
    socket_.write_buffer_bytes(input_.size());
  }

  std::optional<int> run(ExecStreams& streams) {
    asio::io_context& context = connection_.context;
    for (Descriptor& file : streams.files) {
      files_.emplace_back(context);
      if (file) files_.back().assign(file.release());
    }
    marks_.assign(2, EndMark(streams.end_mark));
    File interrupter(context);
    if (streams.interrupter >= 0) {
      interrupter.assign(check(::fcntl(streams.interrupter, F_DUPFD_CLOEXEC, 3), "watch the driver"));
      interrupter.async_wait(File::wait_read, [&](beast::error_code) { context.stop(); });
    }
    asio::steady_timer deadline(context, streams.deadline);
    deadline.async_wait([&](beast::error_code) { context.stop(); });
    if (files_[0].is_open()) send_input();
    receive();
    keep_alive();
    context.restart();
    context.run();
    if (is_complete_) return marks_[0].status();
    if (!status_.empty()) {
      const int status = status_in(status_);
      if (status == 0 && !streams.end_mark.empty())
        throw Error("the output of a command in the pod was cut short");
      return status;
    }
    if (broken_) throw Error("the connection to the pod broke while a command ran: {}", broken_.message());
    return std::nullopt;
  }

 private:
  void send_input() {
    files_[0].async_read_some(asio::buffer(input_) + 1, [this](beast::error_code ended, std::size_t size) {
      input_[0] = ended ? '\xff' : '\0';
      if (ended) input_[1] = '\0';
      socket_.async_write(asio::buffer(input_, ended ? 2 : size + 1),
                          [this, ended](beast::error_code error, std::size_t) {
                            if (!error && !ended) send_input();
                          });
    });
  }

  void receive() {
    message_.clear();
    socket_.async_read(message_, [this](beast::error_code error, std::size_t size) {
      const std::string_view bytes(static_cast<const char*>(message_.data().data()), error ? 0 : size);
      const char channel = bytes.size() > 1 ? bytes[0] : '\0';
      if (channel == 1 || channel == 2) {
        return deliver(static_cast<std::size_t>(channel), bytes.substr(1));
      }
      if (channel == 3) status_ = bytes.substr(1);
      if (!error && channel != 3) return receive();
      broken_ = error;
      connection_.context.stop();
    });
  }

  void deliver(std::size_t channel, std::string_view bytes) {
    output_ = marks_[channel - 1].pass(bytes);
    // A write fails only if the driver has stopped reading.
    asio::async_write(files_[channel], asio::buffer(output_), [this](beast::error_code, std::size_t) {
      is_complete_ = marks_[0].status() && marks_[1].status();
      is_complete_ ? connection_.context.stop() : receive();
    });
  }

  void keep_alive() {
    ping_timer_.expires_after(kPingInterval);
    ping_timer_.async_wait([this](beast::error_code) {
      socket_.async_ping({}, [this](beast::error_code error) {
        if (!error) keep_alive();
      });
    });
  }

  Connection& connection_;
  websocket::stream<Connection::Stream&, false> socket_;
  asio::steady_timer ping_timer_{connection_.context};
  std::vector<File> files_;
  std::array<char, 32768> input_{};
  beast::flat_buffer message_;
  std::vector<EndMark> marks_;  // for output and errors
  std::string output_;
  bool is_complete_ = false;
  std::string status_;
  beast::error_code broken_;
};

}  // namespace

// The connection's context never runs again, so no handler outlives what it refers to.
std::optional<int> exec_on(Connection& connection, const std::string& host, const std::string& target,
                           ExecStreams& streams) {
  ExecStream stream(connection);
  stream.open(host, target);
  return stream.run(streams);
}

}  // namespace postern::harness
