// A non-blocking TCP socket that runs its task when it is worth trying again.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "common/descriptor.hpp"
#include "userspace-proxy/io/agenda.hpp"

namespace postern::proxy {

struct Transfer {
  enum class Outcome : std::uint8_t { moved, blocked, ended, failed };

  Outcome outcome = Outcome::blocked;
  std::size_t bytes = 0;
};

// Whichever call answers `blocked` or false has arranged for the task to run again.
class Socket {
 public:
  // Null if the kernel has no memory left to watch it.
  static std::unique_ptr<Socket> adopt(EventLoop& loop, Descriptor descriptor);
  Socket(EventLoop& loop, Descriptor descriptor);

  int fd() const { return descriptor_.get(); }
  void attach(Task& task) { task_ = &task; }

  // A socket gets a few reads for each turn of the loop, so that a flood on one starves no other.
  bool may_read();
  bool may_write();
  // Lets the next read ask the kernel, though the loop has not reported anything.
  void expect_input() { reads_left_ = 1; }
  void expect_congestion() { writable_ = false; }

  Transfer receive(std::span<char> target);
  Transfer send(std::string_view bytes);
  // Says `blocked` also where only receive() can go on: at the end, or at urgent data.
  Transfer splice_to(int pipe, std::size_t most);
  Transfer splice_from(int pipe, std::size_t size);

  void end_output() const;
  void reset_on_close() const;
  bool set_option(int level, int name, int value) const;

 private:
  Transfer sent(ssize_t result, std::size_t wanted);

  Descriptor descriptor_;
  Watch watch_;
  Task* task_ = nullptr;
  int reads_left_ = 0;
  bool writable_ = true;
  bool awaits_input_ = false;
  bool awaits_room_ = false;
  bool was_reset_ = false;
};

// Closes with a reset, so that the peer cannot take it for a clean end.
void reset_connection(Descriptor socket);

}  // namespace postern::proxy
