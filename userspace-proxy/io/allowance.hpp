// Shares out the memory that buffers may take beyond their small minimum, so that a few flows can be fast
// and thousands can stall.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <list>

namespace postern::proxy {

class Window;

// It must outlive its windows.
class Allowance {
 public:
  // Coarse, and so cheap: each read or write of a socket asks the time, and a few milliseconds do not matter.
  struct Clock : std::chrono::steady_clock {
    static time_point now();
  };

  void set_size(std::size_t bytes) { size_ = bytes; }
  std::size_t used() const { return used_; }

 private:
  friend class Window;

  // What one window may have beyond its minimum, given that it has `own` now.
  std::size_t share(std::size_t own) const;
  void reclaim_if_short(Clock::time_point now);

  std::size_t size_ = 0;
  std::size_t used_ = 0;
  std::list<Window*> reclaimable_;
  Clock::time_point next_reclaim_;
};

// How many bytes one direction of a socket or stream may buffer. It is sized anew after each round: the
// passing of as many bytes as it holds.
class Window {
 public:
  using Clock = Allowance::Clock;
  struct Bounds {
    std::size_t min = 0;
    std::size_t max = 0;
  };

  // When the allowance is short and this window has seen no bytes for a while, `on_idle` may call reset().
  Window(Allowance& allowance, Bounds bounds, std::function<void()> on_idle = {});
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;
  ~Window();

  std::size_t size() const { return size_; }
  // Grows before any byte has passed, while the allowance is mostly unused. That saves round trips.
  void take_head_start(std::size_t max);
  // For bytes that have left the buffer.
  void count(std::size_t bytes, Clock::time_point now = Clock::now());
  // Back to the minimum. The buffer must be empty.
  void reset();

 private:
  friend class Allowance;

  void resize(std::size_t size, std::size_t held);

  Allowance& allowance_;
  Bounds bounds_;
  std::function<void()> on_idle_;
  std::list<Window*>::iterator entry_;
  std::size_t size_;
  std::size_t held_;  // more than the size for one round after it shrinks, since those bytes may be there
  std::size_t counted_ = 0;
  Clock::time_point round_start_;
  Clock::time_point last_use_;
};

}  // namespace postern::proxy
