#include "common/async/turns.hpp"

namespace postern {

struct Turns::Ticket {
  Ticket(std::shared_ptr<State> owner, std::string name) : state(std::move(owner)), key(std::move(name)) {
    state->queues[key].push_back(this);
  }
  Ticket(const Ticket&) = delete;
  Ticket& operator=(const Ticket&) = delete;
  ~Ticket() {
    if (cancelled) return;
    state->queues[key].remove(this);
    if (state->queues[key].empty()) state->queues.erase(key);
    state->changed.notify();
  }

  std::shared_ptr<State> state;
  std::string key;
  std::optional<std::string> cancelled;  // why
};

Async<Turn> Turns::take(std::string key) {
  Turn turn;
  turn.ticket_ = std::make_shared<Ticket>(state_, key);
  co_await turn.wait([&] { return state_->queues.at(key).front() == turn.ticket_.get(); });
  co_return turn;
}

void Turns::cancel(const std::string& key, std::string_view why) {
  const auto queue = state_->queues.extract(key);
  if (!queue) return;
  for (Ticket* ticket : queue.mapped()) ticket->cancelled = why;
  state_->changed.notify();
}

void Turns::cancel_all(std::string_view why) {
  while (!state_->queues.empty()) cancel(state_->queues.begin()->first, why);
}

bool Turn::is_held() const {
  return !ticket_->cancelled;
}

void Turn::require_held() const {
  if (ticket_->cancelled) throw Cancelled("the change was not made: {}", *ticket_->cancelled);
}

Async<bool> Turn::wait(std::function<bool()> is_met, std::chrono::milliseconds timeout) const {
  const bool in_time =
      co_await ticket_->state->changed.wait([&] { return ticket_->cancelled || is_met(); }, timeout);
  require_held();
  co_return in_time;
}

}  // namespace postern
