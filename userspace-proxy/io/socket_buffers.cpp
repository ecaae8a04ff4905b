#include "userspace-proxy/io/socket_buffers.hpp"

#include <linux/socket.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

namespace postern::proxy {
namespace {

// The kernel's sizes count its own overhead, which it takes to be half: it doubles what it is asked for.
constexpr std::size_t kMinReceiveBuffer = 40 << 10;
constexpr std::size_t kReceiveHeadStart = 256 << 10;
constexpr std::size_t kMaxFromClient = 1 << 20;  // a client is on loopback, so this is plenty
constexpr std::size_t kMaxFromOrigin = 32 << 20;
constexpr std::size_t kReceiveBufferForBursts = 512 << 10;
// The least window holds two segments. One of loopback's 64 KiB would wait for a timer.
constexpr std::size_t kMaxSegmentBytes = 9000;
constexpr std::size_t kNoWindowClamp = 1 << 29;

// Sending has two steps. The second, reached after as many bytes as a reader that never reads cannot absorb,
// pays for a pipe or a burst, and for more unsent bytes in the kernel.
constexpr Window::Bounds kSendSteps{512 << 10, 1 << 20};
constexpr std::size_t kMinUnsentBytes = 8 << 10;
constexpr std::size_t kMaxUnsentBytes = 128 << 10;
// Bytes that await acknowledgement stay too, and a sandbox can withhold that. An origin's need the whole
// path.
constexpr std::size_t kSendBufferToClient = 384 << 10;

void set_size_option(int socket, int level, int name, std::size_t size) {
  const auto value = static_cast<int>(size);
  ::setsockopt(socket, level, name, &value, sizeof value);
}

void set_locks(int socket, int locks) {
  ::setsockopt(socket, SOL_SOCKET, SO_BUF_LOCK, &locks, sizeof locks);
}

int send_lock_for(Peer peer) {
  return peer == Peer::client ? SOCK_SNDBUF_LOCK : 0;
}

}  // namespace

void start_with_small_buffers(int socket, Peer peer) {
  if (peer == Peer::client) set_size_option(socket, SOL_SOCKET, SO_SNDBUF, kSendBufferToClient / 2);
  set_size_option(socket, SOL_SOCKET, SO_RCVBUF, kMinReceiveBuffer / 2);
  // SO_RCVBUF locks the size and may clamp the window. Either would leave the connection without window
  // scaling, and so at 64 KiB for life.
  set_locks(socket, send_lock_for(peer));
  set_size_option(socket, IPPROTO_TCP, TCP_WINDOW_CLAMP, kNoWindowClamp);
  set_size_option(socket, IPPROTO_TCP, TCP_MAXSEG, kMaxSegmentBytes);
  set_size_option(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, kMinUnsentBytes);
}

SocketBuffers::SocketBuffers(int socket, Peer peer, Allowance& allowance, const Waits& waits)
    : socket_(socket),
      other_locks_(send_lock_for(peer)),
      receive_(allowance, {kMinReceiveBuffer, peer == Peer::client ? kMaxFromClient : kMaxFromOrigin},
               [this, &waits] {
                 if (!waits.input) return;
                 const std::size_t earlier = receive_.size();
                 receive_.reset();
                 apply_receive_window(earlier);
               }),
      send_(allowance, kSendSteps, [this, &waits] {
        if (waits.room) return;
        send_.reset();
        apply_send_window();
      }) {
  if (peer == Peer::origin) receive_.take_head_start(kReceiveHeadStart);
  apply_receive_window(kMinReceiveBuffer);
}

bool SocketBuffers::reads_bursts() const {
  return receive_.size() >= kReceiveBufferForBursts;
}

bool SocketBuffers::writes_bursts() const {
  return send_.size() == kSendSteps.max;
}

void SocketBuffers::on_received(std::size_t bytes) {
  const std::size_t earlier = receive_.size();
  receive_.count(bytes);
  if (receive_.size() != earlier) apply_receive_window(earlier);
}

void SocketBuffers::on_sent(std::size_t bytes) {
  const bool wrote_bursts = writes_bursts();
  send_.count(bytes);
  if (writes_bursts() != wrote_bursts) apply_send_window();
}

// SO_RCVBUF stops at net.core.rmem_max, which is 208 KiB on most machines. But the kernel makes an unlocked
// buffer fit SO_RCVLOWAT, as far as tcp_rmem allows. The lock then keeps it from growing by itself.
void SocketBuffers::apply_receive_window(std::size_t earlier) const {
  const std::size_t half = receive_.size() / 2;
  if (receive_.size() < earlier) set_size_option(socket_, SOL_SOCKET, SO_RCVBUF, half);
  if (receive_.size() > kMinReceiveBuffer) {
    set_locks(socket_, other_locks_);
    set_size_option(socket_, SOL_SOCKET, SO_RCVLOWAT, half);
    set_size_option(socket_, SOL_SOCKET, SO_RCVLOWAT, 1);
  }
  set_locks(socket_, other_locks_ | SOCK_RCVBUF_LOCK);
}

void SocketBuffers::apply_send_window() const {
  set_size_option(socket_, IPPROTO_TCP, TCP_NOTSENT_LOWAT,
                  writes_bursts() ? kMaxUnsentBytes : kMinUnsentBytes);
}

}  // namespace postern::proxy
