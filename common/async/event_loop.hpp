// One thread's Asio context, with waits and timers whose callbacks never outlive their owners.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>

#include "common/descriptor.hpp"

namespace boost::asio {
class io_context;  // NOLINT(readability-identifier-naming)
}

namespace postern {

class EventLoop {
 public:
  EventLoop();
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;
  ~EventLoop();

  // Runs until stop(). An exception from a callback leaves through here, and run() may be called again.
  void run();
  void stop();
  // Runs `task` once the present callback has returned. Safe from any thread.
  void post(std::function<void()> task);
  boost::asio::io_context& context();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Waits on a descriptor that it does not own and must not outlive. Each wait fires once, at once if the
// descriptor is ready already. No callback runs after destruction, and a callback may destroy its Watch.
// The first wait makes the descriptor non-blocking.
class Watch {
 public:
  Watch(EventLoop& loop, int fd);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  void when_readable(std::function<void()> callback);
  void when_writable(std::function<void()> callback);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// Is readable while `fd` has one of epoll's `events`. Watch this in place of a descriptor that other
// processes share, and that must therefore stay blocking.
Descriptor readiness_of(int fd, std::uint32_t events);

// Fires once; starting it again replaces the earlier wait. The same rules of destruction as for Watch.
class Timer {
 public:
  explicit Timer(EventLoop& loop);
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer();

  void start(std::chrono::milliseconds delay, std::function<void()> callback);
  void cancel();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace postern
