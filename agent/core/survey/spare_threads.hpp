// Starts each task at once on a thread of its own, and keeps that thread a while for a later task.
#pragma once

#include <future>
#include <memory>

namespace postern {

class SpareThreads {
 public:
  // Waiting threads take turns, so with no limit a steady load would keep every thread of a burst alive.
  static constexpr std::size_t kMaxSpare = 32;

  SpareThreads();
  SpareThreads(const SpareThreads&) = delete;
  SpareThreads& operator=(const SpareThreads&) = delete;
  // Does not wait. Each thread ends once it has no task.
  ~SpareThreads();

  // Throws Error if no thread is spare and none can be started.
  void run(std::packaged_task<void()> task);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace postern
