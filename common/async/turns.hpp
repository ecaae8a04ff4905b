// Lets changes to the same thing happen one at a time, in the order in which they were asked for.
#pragma once

#include <list>
#include <map>
#include <string>

#include "common/async/coroutine.hpp"
#include "common/error.hpp"

namespace postern {

// A change was called off while it waited.
class Cancelled : public Error {
 public:
  using Error::Error;
};

class Turn;

class Turns {
 public:
  // Waits for the earlier turns of `key`. Throws Cancelled.
  Async<Turn> take(std::string key);
  bool is_taken(const std::string& key) const { return state_->queues.contains(key); }
  // Ends the key's present turn, and those that wait. Each throws Cancelled when it next goes on.
  void cancel(const std::string& key, std::string_view why);
  void cancel_all(std::string_view why);
  // What Turn::wait() waits on. Whoever changes something that a turn may wait for notifies it.
  Condition& changed() { return state_->changed; }

 private:
  friend class Turn;
  struct Ticket;
  struct State {
    std::map<std::string, std::list<Ticket*>> queues;
    Condition changed;
  };

  // Turns share it, since a coroutine that never ended is destroyed only with its loop.
  std::shared_ptr<State> state_ = std::make_shared<State>();
};

// The turn lasts as long as the object, or until it is cancelled.
class Turn {
 public:
  bool is_held() const;
  // Throws Cancelled. Call it after each wait but wait() below, before anything is changed.
  void require_held() const;
  void end() { ticket_.reset(); }
  // As Condition::wait(), but throws Cancelled.
  Async<bool> wait(std::function<bool()> is_met, std::chrono::milliseconds timeout = kForever) const;

 private:
  friend class Turns;
  std::shared_ptr<Turns::Ticket> ticket_;
};

}  // namespace postern
