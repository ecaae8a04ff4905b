// A non-blocking stream socket that runs its task when it is worth trying again.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "common/descriptor.hpp"
#include "userspace-proxy/io/agenda.hpp"
#include "userspace-proxy/io/socket_buffers.hpp"

namespace postern::proxy {

struct Transfer {
  enum class Outcome : std::uint8_t { moved, blocked, ended, failed };

  Outcome outcome = Outcome::blocked;
  std::size_t bytes = 0;
};

// Whichever call answers `blocked` or false has arranged for the task to run again.
class Socket {
 public:
  // Null if the kernel has no memory left to watch it. The descriptor must be non-blocking.
  static std::unique_ptr<Socket> adopt(EventLoop& loop, Allowance& allowance, Descriptor descriptor,
                                       Peer peer);
  Socket() = default;
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  virtual ~Socket() = default;

  virtual void attach(Task& task) = 0;

  // A socket gets a few reads for each turn of the loop, so that a flood on one starves no other.
  virtual bool may_read() = 0;
  virtual bool may_write() = 0;
  // Lets the next read ask the kernel, though the loop has not reported anything.
  virtual void expect_input() = 0;
  virtual void expect_congestion() = 0;
  // Whether its user may hold a burst that it has read, or is to write. If not, it holds about a record.
  virtual bool reads_bursts() const = 0;
  virtual bool writes_bursts() const = 0;

  virtual Transfer peek(std::span<char> target) = 0;
  virtual Transfer receive(std::span<char> target) = 0;
  // What it does not take must be offered again.
  virtual Transfer send(std::string_view bytes) = 0;
  // The same, if end_output() is to follow the last of them at once: they then share a packet.
  virtual Transfer send_last(std::string_view bytes) { return send(bytes); }
  // Says `blocked` also where only receive() can go on: at the end, at urgent data, or inside TLS.
  virtual Transfer splice_to(int pipe, std::size_t most) = 0;
  virtual Transfer splice_from(int pipe, std::size_t size) = 0;

  virtual void end_output() = 0;
  virtual void reset_on_close() const = 0;
  virtual bool set_option(int level, int name, int value) const = 0;
  virtual int take_error() = 0;

  // A read has met the peer's FIN.
  virtual bool has_ended() const = 0;
  // For a socket that the worker has dialled. The second is the most there is if the kernel will not say.
  virtual std::uint64_t bytes_sent() const = 0;
  virtual std::uint64_t bytes_acknowledged() const = 0;
};

// Closes with a reset, so that the peer cannot take it for a clean end.
void reset_connection(Descriptor socket);

}  // namespace postern::proxy
