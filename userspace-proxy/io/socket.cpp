#include "userspace-proxy/io/socket.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "common/error.hpp"
#include "userspace-proxy/io/buffer.hpp"

namespace postern::proxy {
namespace {

using Outcome = Transfer::Outcome;

constexpr int kReadsPerTurn = 8;

void set_reset_on_close(int fd) {
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  ::setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

}  // namespace

std::unique_ptr<Socket> Socket::adopt(EventLoop& loop, Descriptor descriptor) {
  try {
    return std::make_unique<Socket>(loop, std::move(descriptor));
  } catch (const Error&) {
    return nullptr;
  }
}

Socket::Socket(EventLoop& loop, Descriptor descriptor)
    : descriptor_(std::move(descriptor)), watch_(loop, descriptor_.get()) {
  set_option(IPPROTO_TCP, TCP_NODELAY, 1);
}

bool Socket::may_read() {
  if (reads_left_ > 0) return true;
  if (!std::exchange(awaits_input_, true)) {
    watch_.when_readable([this] {
      awaits_input_ = false;
      reads_left_ = kReadsPerTurn;
      task_->run_now();
    });
  }
  return false;
}

bool Socket::may_write() {
  if (writable_) return true;
  if (!std::exchange(awaits_room_, true)) {
    watch_.when_writable([this] {
      awaits_room_ = false;
      writable_ = true;
      task_->run_now();
    });
  }
  return false;
}

Transfer Socket::receive(std::span<char> target) {
  if (!may_read()) return {};
  const ssize_t result = ::recv(fd(), target.data(), target.size(), 0);
  if (result > 0) {
    const auto bytes = static_cast<std::size_t>(result);
    // A short read emptied the socket: asking again would only cost a system call.
    reads_left_ = bytes < target.size() ? 0 : reads_left_ - 1;
    return {Outcome::moved, bytes};
  }
  if (result == 0) return {was_reset_ ? Outcome::failed : Outcome::ended};
  if (errno != EAGAIN && errno != EINTR) return {Outcome::failed};
  reads_left_ = 0;
  may_read();
  return {};
}

Transfer Socket::splice_to(int pipe, std::size_t most) {
  if (!may_read()) return {};
  const ssize_t result = ::splice(fd(), nullptr, pipe, nullptr, most, SPLICE_F_NONBLOCK | SPLICE_F_MOVE);
  if (result < 0 && errno != EAGAIN && errno != EINTR) return {Outcome::failed};
  if (result <= 0) return {};
  const auto bytes = static_cast<std::size_t>(result);
  reads_left_ = bytes < kBurstBytes ? 0 : reads_left_ - 1;
  return {Outcome::moved, bytes};
}

Transfer Socket::sent(ssize_t result, std::size_t wanted) {
  if (result < 0 && errno != EAGAIN && errno != EINTR) {
    // The kernel reports a reset only once, and a later read would look like a clean end.
    was_reset_ = was_reset_ || errno != EPIPE;
    return {Outcome::failed};
  }
  const std::size_t bytes = result < 0 ? 0 : static_cast<std::size_t>(result);
  writable_ = bytes == wanted;
  return {may_write() ? Outcome::moved : Outcome::blocked, bytes};
}

Transfer Socket::send(std::string_view bytes) {
  if (!may_write()) return {};
  return sent(::send(fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL), bytes.size());
}

Transfer Socket::splice_from(int pipe, std::size_t size) {
  if (!may_write()) return {};
  return sent(::splice(pipe, nullptr, fd(), nullptr, size, SPLICE_F_NONBLOCK | SPLICE_F_MOVE), size);
}

void Socket::end_output() const {
  ::shutdown(fd(), SHUT_WR);
}

void Socket::reset_on_close() const {
  set_reset_on_close(fd());
}

bool Socket::set_option(int level, int name, int value) const {
  return ::setsockopt(fd(), level, name, &value, sizeof value) == 0;
}

void reset_connection(Descriptor socket) {
  set_reset_on_close(socket.get());
}

}  // namespace postern::proxy
