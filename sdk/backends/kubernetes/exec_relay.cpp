#include "sdk/backends/kubernetes/exec_relay.hpp"

#include <array>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>

#include "sdk/backends/kubernetes/end_mark.hpp"
#include "sdk/driver/waits.hpp"

namespace postern::harness {
namespace {

namespace asio = boost::asio;

// Each task that can end the race drops the stream first, which ends the others' waits on it.
struct Relay {
  Async<> copy_input() {
    std::array<char, 32768> buffer{};
    try {
      for (boost::system::error_code ended; files[0].is_open() && !ended;) {
        const std::size_t size = co_await files[0].async_read_some(
            asio::buffer(buffer), asio::redirect_error(asio::use_awaitable, ended));
        co_await stream.write_input({buffer.data(), size});
      }
    } catch (const Error&) {  // A command need not read its input. copy_output() reports a broken stream.
    }
  }

  Async<int> read_to_end() {
    std::array marks{EndMark(streams.end_mark), EndMark(streams.end_mark)};
    while (!marks[0].status() || !marks[1].status()) {
      const kube::ExecFrame frame = co_await stream.read();
      if (frame.kind == kube::ExecFrame::Kind::exit) {
        if (frame.status == 0 && !streams.end_mark.empty())
          throw Error("the output of a command in the pod was cut short");
        co_return frame.status;
      }
      const std::size_t which = frame.kind == kube::ExecFrame::Kind::output ? 0 : 1;
      const std::string output = marks.at(which).pass(frame.bytes);
      // A write fails only if the driver has stopped reading.
      boost::system::error_code ignored;
      co_await asio::async_write(files[which + 1], asio::buffer(output),
                                 asio::redirect_error(asio::use_awaitable, ignored));
      if (is_interrupted) throw Error("the command was interrupted");
    }
    co_return *marks[0].status();
  }

  Async<> copy_output() {
    try {
      status = co_await read_to_end();
    } catch (const Error&) {
      stream.drop();
      if (!is_interrupted) throw;
    }
    stream.drop();
  }

  Async<> await_interruption() {
    if (streams.interrupter < 0) {
      co_await sleep_for(streams.deadline);
    } else {
      co_await readable_within(streams.interrupter, streams.deadline);
    }
    is_interrupted = true;
    stream.drop();
  }

  kube::ExecStream& stream;
  const ExecStreams& streams;
  std::vector<asio::posix::stream_descriptor> files;
  std::optional<int> status;
  bool is_interrupted = false;
};

}  // namespace

Async<std::optional<int>> relay_exec(kube::ExecStream stream, ExecStreams streams) {
  const auto executor = co_await asio::this_coro::executor;
  Relay relay{stream, streams};
  for (Descriptor& file : streams.files) {
    relay.files.emplace_back(executor);
    if (file) relay.files.back().assign(file.release());
  }
  co_await race(relay.copy_output(), relay.await_interruption(), in_background(relay.copy_input()));
  co_return relay.status;
}

}  // namespace postern::harness
