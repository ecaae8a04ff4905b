// The Events that wait for the watch process to post them, as they do while the API server is away.
#pragma once

#include <deque>

#include "agent/manager/pods/objects.hpp"
#include "common/async/turns.hpp"

namespace postern::kubernetes {

class EventQueue {
 public:
  void raise(Event event);
  // Throws Cancelled if it is called again meanwhile.
  Async<Event> take(bool dropped_last);
  // The process that waits for an Event has ended.
  void cancel() { takers_.cancel("", "another process takes the Events"); }
  std::uint64_t dropped() const { return dropped_; }

 private:
  std::deque<Event> events_;
  std::uint64_t dropped_ = 0;
  Turns takers_;
};

}  // namespace postern::kubernetes
