// Turns what the kernel reports into events: its ring of them, and its counts of flows.
#pragma once

#include <functional>
#include <span>

#include "agent/core/datapath/datapath.hpp"
#include "common/async/event_loop.hpp"
#include "common/worker/flow_event.hpp"

namespace postern {

// With its views into the flow, and all the bytes so far.
FlowEvent event_of(const KernelFlow& flow);

// It maps the ring itself: libbpf's reader calls bpf(), which the manager may not.
class KernelEvents {
 public:
  // An event's room is freed when the sink returns, so a crash can repeat one and never loses one.
  using Sink = std::function<void(std::uint64_t sandbox, const FlowEvent& event)>;

  // The loop hands events to the sink as they come. With no map, there are none.
  KernelEvents(EventLoop& loop, EventRing ring, Sink sink);

  // Hands over all that is waiting.
  void collect();

 private:
  struct Unmap {
    std::size_t bytes;
    void operator()(std::byte* start) const;
  };
  using Mapping = std::unique_ptr<std::byte, Unmap>;

  Mapping map(std::size_t offset, std::size_t bytes, int protection) const;
  void watch();
  bool drain() noexcept;
  void deliver(std::span<const std::byte> bytes) const;

  EventRing ring_;
  Sink sink_;
  Mapping consumer_;  // a page that begins with the reader's position
  Mapping producer_;  // a page that begins with the kernel's, then the ring twice over
  std::optional<Watch> watch_;
};

}  // namespace postern
