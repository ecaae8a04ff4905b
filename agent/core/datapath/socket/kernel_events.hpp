// Reads the kernel's ring of events.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "agent/core/datapath/socket/programs.hpp"
#include "common/worker/flow_event.hpp"

struct ring_buffer;

namespace postern {

class KernelEvents {
 public:
  // An event's room is freed when the sink returns, so a crash can repeat one and never loses one.
  using Sink = std::function<void(std::uint64_t sandbox, const FlowEvent& event)>;

  KernelEvents(const Programs& programs, Sink sink);
  KernelEvents(const KernelEvents&) = delete;
  KernelEvents& operator=(const KernelEvents&) = delete;

  int fd() const { return fd_; }
  // Hands over what is waiting, but returns after a batch so that a flood cannot hold the caller. Says
  // whether the ring is now empty.
  bool drain();

 private:
  static int deliver(void* self, void* data, std::size_t size) noexcept;

  Sink sink_;
  int fd_;
  std::unique_ptr<ring_buffer, void (*)(ring_buffer*)> ring_;
  std::size_t delivered_ = 0;
};

}  // namespace postern
