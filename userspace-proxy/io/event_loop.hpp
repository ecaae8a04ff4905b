// The worker's readiness waits and timers. It is not Asio, which makes a system call for each wait.
#pragma once

#include <chrono>
#include <functional>
#include <memory>

namespace postern::proxy {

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
  // Runs `task` once all that is ready has had its callback, before the next wait. It costs no system call.
  void defer(std::function<void()> task);

 private:
  friend class Watch;
  friend class Timer;
  struct State;
  std::unique_ptr<State> state_;
};

// Waits on a descriptor that it does not own and must not outlive. Each wait fires once, at once if the
// descriptor is ready already. No callback runs after destruction, and a callback may destroy its Watch.
// The first wait makes the descriptor non-blocking.
class Watch {
 public:
  // `is_non_blocking` spares it that call.
  Watch(EventLoop& loop, int fd, bool is_non_blocking = false);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  void when_readable(std::function<void()> callback);
  void when_writable(std::function<void()> callback);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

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

}  // namespace postern::proxy
