// Sizes a TCP socket's buffers in the kernel, and its reads and writes, from the worker's allowance. Left to
// itself, the kernel lets each socket hold megabytes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "userspace-proxy/io/allowance.hpp"

namespace postern::proxy {

enum class Peer : std::uint8_t { client, origin };

// Before the handshake, which promises a window: for a listener, or a socket that is about to connect.
void start_with_small_buffers(int socket, Peer peer);

class SocketBuffers {
 public:
  // What the socket's owner is waiting for. From that follows whether a buffer is empty.
  struct Waits {
    bool input = false;
    bool room = false;
  };

  SocketBuffers(int socket, Peer peer, Allowance& allowance, const Waits& waits);

  void on_received(std::size_t bytes);
  void on_sent(std::size_t bytes);
  // Whether the allowance covers a burst in the worker's own buffers. If not, it moves a record at a time.
  bool reads_bursts() const;
  bool writes_bursts() const;

 private:
  void apply_receive_window(std::size_t earlier) const;
  void apply_send_window() const;

  int socket_;
  int other_locks_;
  Window receive_;
  Window send_;
};

}  // namespace postern::proxy
