#include "sdk/driver/pipes.hpp"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <array>

#include "common/error.hpp"
#include "sdk/driver/waits.hpp"

namespace postern::harness {

Pipes::Pipes(const Invocation& invocation, const Secrets& secrets, Exit& exit)
    : invocation_(invocation), watch_(secrets), exit_(exit), unsent_(invocation.input) {
  for (Descriptor* near : {&input_, &output_, &errors_}) {
    std::array<int, 2> ends{};
    check(::pipe2(ends.data(), O_CLOEXEC), "make a pipe");
    const bool writes = near == &input_;
    near->reset(ends[writes ? 1 : 0]);
    far_ends_.emplace_back(ends[writes ? 0 : 1]);
    check(::fcntl(near->get(), F_SETFL, O_NONBLOCK), "make a pipe");
    // /dev/stdout opens the pipe anew, as the sandbox's user. It has no name for others to find.
    ::fchmod(near->get(), writes ? 0644 : 0622);
  }
  input_reader_.reset(check(::fcntl(far_ends_[0].get(), F_DUPFD_CLOEXEC, 3), "make a pipe"));
}

bool Pipes::pump(int socket) {
  const Descriptor stopped(check(::eventfd(0, EFD_CLOEXEC), "wait for a command"));
  const std::stop_callback wake(invocation_.stop, [&] { ::eventfd_write(stopped.get(), 1); });
  EventLoop loop;
  return run_to_end(loop,
                    race(until_readable(socket), until_readable(stopped.get()), in_background(copy_input()),
                         in_background(copy_output(output_)), in_background(copy_output(errors_)))) == 0;
}

Async<> Pipes::copy_input() {
  while (input_) {
    co_await until_writable(input_.get());
    feed();
  }
}

// Reading only after the wait means that a cancellation loses no bytes.
Async<> Pipes::copy_output(Descriptor& pipe) {
  while (pipe) {
    co_await until_readable(pipe.get());
    deliver(pipe);
  }
}

void Pipes::drain() {
  for (Descriptor* pipe : {&output_, &errors_}) {
    int left = 0;
    if (*pipe) ::ioctl(pipe->get(), FIONREAD, &left);
    for (std::size_t taken = 1; left > 0 && taken > 0; left -= static_cast<int>(taken))
      taken = deliver(*pipe);
  }
}

void Pipes::feed() {
  if (unsent_.empty() && invocation_.more_input) watch_.take(unsent_ = piece_ = invocation_.more_input());
  if (unsent_.empty()) return input_.reset();
  const ssize_t sent = ::write(input_.get(), unsent_.data(), unsent_.size());
  if (sent < 0 && (errno == EAGAIN || errno == EINTR)) return;
  unsent_.remove_prefix(static_cast<std::size_t>(check(sent, "write a command's input")));
}

std::size_t Pipes::deliver(Descriptor& pipe) {
  std::array<char, 65536> buffer;
  const ssize_t size = ::read(pipe.get(), buffer.data(), buffer.size());
  if (size < 0 && (errno == EAGAIN || errno == EINTR)) return 0;
  if (check(size, "read a command's output") == 0) {
    pipe.reset();
    return 0;
  }
  const std::string_view bytes(buffer.data(), static_cast<std::size_t>(size));
  const bool is_output = &pipe == &output_;
  if (const auto& callback = is_output ? invocation_.on_output : invocation_.on_errors) {
    callback(bytes);
  } else {
    std::string& kept = is_output ? exit_.output : exit_.errors;
    exit_.truncated |= bytes.size() > Exit::kMaxKept - kept.size();
    kept += bytes.substr(0, Exit::kMaxKept - kept.size());
  }
  return bytes.size();
}

}  // namespace postern::harness
