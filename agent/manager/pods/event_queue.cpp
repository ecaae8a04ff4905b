#include "agent/manager/pods/event_queue.hpp"

namespace postern::kubernetes {
namespace {

constexpr std::size_t kMaxEvents = 1024;
constexpr std::size_t kMaxExpendableEvents = 64;

}  // namespace

void EventQueue::raise(Event event) {
  if (events_.size() >= (event.expendable ? kMaxExpendableEvents : kMaxEvents)) {
    ++dropped_;
    return;
  }
  events_.push_back(std::move(event));
  takers_.changed().notify();
}

Async<Event> EventQueue::take(bool dropped_last) {
  if (dropped_last) ++dropped_;
  cancel();
  const Turn turn = co_await takers_.take("");
  co_await turn.wait([this] { return !events_.empty(); });
  Event event = std::move(events_.front());
  events_.pop_front();
  co_return event;
}

}  // namespace postern::kubernetes
