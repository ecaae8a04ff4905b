#include "agent/core/survey/spare_threads.hpp"

#include <condition_variable>
#include <deque>
#include <thread>
#include <utility>

#include "common/error.hpp"

namespace postern {
namespace {

// Longer than the usual time between two checks.
constexpr std::chrono::seconds kMaxSpareTime{5};

}  // namespace

struct SpareThreads::State {
  void serve() {
    std::unique_lock lock(mutex);
    while (changed.wait_for(lock, kMaxSpareTime, [&] { return !tasks.empty() || is_closed; }) &&
           !tasks.empty()) {
      std::packaged_task<void()> task = std::move(tasks.front());
      tasks.pop_front();
      --spare;
      lock.unlock();
      // What the task owns is freed here too, since closing it may take long.
      std::exchange(task, {})();
      lock.lock();
      if (++spare - tasks.size() > kMaxSpare) break;
    }
    --spare;
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::packaged_task<void()>> tasks;
  std::size_t spare = 0;  // threads that have no task; never fewer than `tasks`
  bool is_closed = false;
};

SpareThreads::SpareThreads() : state_(std::make_shared<State>()) {}

SpareThreads::~SpareThreads() {
  const std::lock_guard lock(state_->mutex);
  state_->is_closed = true;
  state_->changed.notify_all();
}

void SpareThreads::run(std::packaged_task<void()> task) {
  std::unique_lock lock(state_->mutex);
  if (state_->spare == state_->tasks.size()) {
    try {
      std::thread(&State::serve, state_).detach();
    } catch (const std::system_error& error) {
      throw Error("cannot start a thread: {}", error.what());
    }
    ++state_->spare;
  }
  state_->tasks.push_back(std::move(task));
  lock.unlock();
  state_->changed.notify_one();
}

}  // namespace postern
