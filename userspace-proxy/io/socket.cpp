#include "userspace-proxy/io/socket.hpp"

#include <fcntl.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include "common/error.hpp"

namespace postern::proxy {
namespace {

using Outcome = Transfer::Outcome;

constexpr int kReadsPerTurn = 8;
constexpr std::size_t kWorthOwnPacket = 4096;

void set_reset_on_close(int fd) {
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  ::setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

class TcpSocket final : public Socket {
 public:
  TcpSocket(EventLoop& loop, Allowance& allowance, Descriptor descriptor, Peer peer);

  void attach(Task& task) override { task_ = &task; }
  bool may_read() override;
  bool may_write() override;
  void expect_input() override { reads_left_ = 1; }
  void expect_congestion() override { writable_ = false; }
  bool reads_bursts() const override { return buffers_.reads_bursts(); }
  bool writes_bursts() const override { return buffers_.writes_bursts(); }
  Transfer peek(std::span<char> target) override { return read(target, MSG_PEEK); }
  Transfer receive(std::span<char> target) override { return read(target, 0); }
  Transfer send(std::string_view bytes) override { return write(bytes, 0); }
  Transfer send_last(std::string_view bytes) override { return write(bytes, MSG_MORE); }
  Transfer splice_to(int pipe, std::size_t most) override;
  Transfer splice_from(int pipe, std::size_t size) override;
  void end_output() override;
  void reset_on_close() const override;
  bool set_option(int level, int name, int value) const override;
  int take_error() override;
  bool has_ended() const override { return has_ended_; }
  std::uint64_t bytes_sent() const override { return bytes_sent_; }
  std::uint64_t bytes_acknowledged() const override;

 private:
  int fd() const { return descriptor_.get(); }
  Transfer read(std::span<char> target, int flags);
  Transfer write(std::string_view bytes, int flags);
  Transfer received(std::size_t bytes, std::size_t wanted);
  Transfer sent(ssize_t result, std::size_t wanted);

  Descriptor descriptor_;
  Watch watch_;
  SocketBuffers::Waits awaits_;
  SocketBuffers buffers_;
  Task* task_ = nullptr;
  std::uint64_t bytes_sent_ = 0;
  int reads_left_ = 0;
  bool writable_ = true;
  bool was_reset_ = false;
  bool has_ended_ = false;
};

TcpSocket::TcpSocket(EventLoop& loop, Allowance& allowance, Descriptor descriptor, Peer peer)
    : descriptor_(std::move(descriptor)), watch_(loop, fd(), true), buffers_(fd(), peer, allowance, awaits_) {
  set_option(IPPROTO_TCP, TCP_NODELAY, 1);
}

bool TcpSocket::may_read() {
  if (reads_left_ > 0) return true;
  if (!std::exchange(awaits_.input, true)) {
    watch_.when_readable([this] {
      awaits_.input = false;
      reads_left_ = kReadsPerTurn;
      task_->run_in_batch();
    });
  }
  return false;
}

bool TcpSocket::may_write() {
  if (writable_) return true;
  if (!std::exchange(awaits_.room, true)) {
    watch_.when_writable([this] {
      awaits_.room = false;
      writable_ = true;
      task_->run_in_batch();
    });
  }
  return false;
}

Transfer TcpSocket::read(std::span<char> target, int flags) {
  if (!may_read()) return {};
  const ssize_t result = ::recv(fd(), target.data(), target.size(), flags);
  if (result > 0) {
    const auto bytes = static_cast<std::size_t>(result);
    return flags == MSG_PEEK ? Transfer{Outcome::moved, bytes} : received(bytes, target.size());
  }
  has_ended_ = result == 0 && !was_reset_;
  if (result == 0) return {has_ended_ ? Outcome::ended : Outcome::failed};
  if (errno != EAGAIN && errno != EINTR) return {Outcome::failed};
  reads_left_ = 0;
  may_read();
  return {};
}

Transfer TcpSocket::splice_to(int pipe, std::size_t most) {
  if (!may_read()) return {};
  const ssize_t result = ::splice(fd(), nullptr, pipe, nullptr, most, SPLICE_F_NONBLOCK | SPLICE_F_MOVE);
  if (result < 0 && errno != EAGAIN && errno != EINTR) return {Outcome::failed};
  if (result <= 0) return {};
  return received(static_cast<std::size_t>(result), most);
}

Transfer TcpSocket::received(std::size_t bytes, std::size_t wanted) {
  // A short read emptied the socket: asking again would only cost a system call.
  reads_left_ = bytes < wanted ? 0 : reads_left_ - 1;
  buffers_.on_received(bytes);
  return {Outcome::moved, bytes};
}

Transfer TcpSocket::sent(ssize_t result, std::size_t wanted) {
  if (result < 0 && errno != EAGAIN && errno != EINTR) {
    // The kernel reports a reset only once, and a later read would look like a clean end.
    was_reset_ = was_reset_ || errno != EPIPE;
    return {Outcome::failed};
  }
  const std::size_t bytes = result < 0 ? 0 : static_cast<std::size_t>(result);
  bytes_sent_ += bytes;
  buffers_.on_sent(bytes);
  writable_ = bytes == wanted;
  return {may_write() ? Outcome::moved : Outcome::blocked, bytes};
}

Transfer TcpSocket::write(std::string_view bytes, int flags) {
  if (!may_write()) return {};
  // The kernel looks at its limit on unsent bytes only when it begins a packet, and would fill one to 64 KiB.
  if (!writes_bursts() && bytes.size() >= kWorthOwnPacket) flags |= MSG_EOR;
  return sent(::send(fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL | flags), bytes.size());
}

Transfer TcpSocket::splice_from(int pipe, std::size_t size) {
  if (!may_write()) return {};
  return sent(::splice(pipe, nullptr, fd(), nullptr, size, SPLICE_F_NONBLOCK | SPLICE_F_MOVE), size);
}

void TcpSocket::end_output() {
  ::shutdown(fd(), SHUT_WR);
}

void TcpSocket::reset_on_close() const {
  set_reset_on_close(fd());
}

bool TcpSocket::set_option(int level, int name, int value) const {
  return ::setsockopt(fd(), level, name, &value, sizeof value) == 0;
}

int TcpSocket::take_error() {
  int error = 0;
  socklen_t size = sizeof error;
  return ::getsockopt(fd(), SOL_SOCKET, SO_ERROR, &error, &size) == 0 ? error : errno;
}

std::uint64_t TcpSocket::bytes_acknowledged() const {
  tcp_info info{};
  socklen_t size = sizeof info;
  if (::getsockopt(fd(), IPPROTO_TCP, TCP_INFO, &info, &size) != 0) return UINT64_MAX;
  return info.tcpi_bytes_acked - 1;  // the SYN counts as one
}

}  // namespace

std::unique_ptr<Socket> Socket::adopt(EventLoop& loop, Allowance& allowance, Descriptor descriptor,
                                      Peer peer) {
  try {
    return std::make_unique<TcpSocket>(loop, allowance, std::move(descriptor), peer);
  } catch (const Error&) {
    return nullptr;
  }
}

void reset_connection(Descriptor socket) {
  set_reset_on_close(socket.get());
}

}  // namespace postern::proxy
