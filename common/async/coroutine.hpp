// Coroutines on an EventLoop, and the ways in which they wait.
#pragma once

#include <utility>
// Boost 1.81's awaitable.hpp needs <utility> first.
#include <boost/asio/awaitable.hpp>
#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "common/async/event_loop.hpp"

namespace postern {

// It starts only when it is awaited, so what its reference parameters name must last until then, and until it
// ends.
template <typename T = void>
using Async = boost::asio::awaitable<T>;

// Starts `task` once the present callback has returned. If it throws, that is logged.
void spawn(EventLoop& loop, Async<> task);

// Runs the loop until `task` has ended, and throws what it threw. An Error from another callback is
// logged: one sandbox's trouble is no reason to leave the others. Not for use from within the loop.
void run_to_end(EventLoop& loop, Async<> task);

template <typename T>
T run_to_end(EventLoop& loop, Async<T> task) {
  const auto result = std::make_shared<std::optional<T>>();
  run_to_end(loop, [](Async<T> inner, std::shared_ptr<std::optional<T>> place) -> Async<> {
    place->emplace(co_await std::move(inner));
  }(std::move(task), result));
  return std::move(**result);
}

Async<> sleep_for(std::chrono::nanoseconds time);
// As Watch::when_readable().
Async<> readable(EventLoop& loop, int fd);
// The next connection, which does not block.
Async<Descriptor> accept(EventLoop& loop, const Descriptor& listener);

constexpr std::chrono::years kForever{100};

// A condition variable for the coroutines of one loop.
class Condition {
 public:
  // The waiters go on once the present callback has returned.
  void notify();
  // Tests `is_met` now and after each notify(). False if `timeout` passes first.
  Async<bool> wait(std::function<bool()> is_met, std::chrono::milliseconds timeout = kForever);

 private:
  struct Waiter;
  std::vector<std::weak_ptr<Waiter>> waiters_;
};

}  // namespace postern
