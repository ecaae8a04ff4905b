#include "agent/core/survey/spare_threads.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <latch>
#include <set>
#include <thread>
#include <vector>

#include "common/host/files.hpp"

namespace postern {
namespace {

bool is_alive(pid_t thread) {
  return fs::exists("/proc/self/task/" + std::to_string(thread));
}

std::future<pid_t> start_task(SpareThreads& threads, std::function<void()> work) {
  std::promise<pid_t> thread;
  std::future<pid_t> result = thread.get_future();
  threads.run(std::packaged_task<void()>([work = std::move(work), thread = std::move(thread)]() mutable {
    work();
    thread.set_value(::gettid());
  }));
  return result;
}

TEST(SpareThreads, NoTaskWaitsForAnother) {
  constexpr int kTasks = 50;
  SpareThreads threads;
  // The later rounds find some threads spare, and need more.
  for (int round = 1; round <= 3; ++round) {
    const auto all_running = std::make_shared<std::latch>(kTasks * round);
    std::vector<std::future<pid_t>> tasks(static_cast<std::size_t>(kTasks * round));
    for (auto& task : tasks) task = start_task(threads, [all_running] { all_running->arrive_and_wait(); });
    std::set<pid_t> used;
    for (auto& task : tasks) used.insert(task.get());
    EXPECT_EQ(used.size(), tasks.size());
  }
}

TEST(SpareThreads, RoutineTasksKeepFewOfABurstsThreads) {
  constexpr std::size_t kBurst = 4 * SpareThreads::kMaxSpare;
  SpareThreads threads;
  const auto all_running = std::make_shared<std::latch>(kBurst);
  std::vector<std::future<pid_t>> tasks(kBurst);
  for (auto& task : tasks) task = start_task(threads, [all_running] { all_running->arrive_and_wait(); });
  std::set<pid_t> alive;
  for (auto& task : tasks) alive.insert(task.get());
  for (int task = 0; task < 100'000 && alive.size() > SpareThreads::kMaxSpare; ++task) {
    start_task(threads, [] {}).get();
    std::erase_if(alive, [](pid_t thread) { return !is_alive(thread); });
  }
  EXPECT_LE(alive.size(), SpareThreads::kMaxSpare);
}

TEST(SpareThreads, AThreadServesManyTasks) {
  SpareThreads threads;
  std::set<pid_t> used;
  for (int task = 0; task < 1000; ++task) used.insert(start_task(threads, [] {}).get());
  EXPECT_LT(used.size(), 500);
}

TEST(SpareThreads, AStuckTaskOutlivesItsOwnerAndThenItsThreadEnds) {
  std::promise<void> release;
  std::future<pid_t> stuck;
  {
    SpareThreads threads;
    stuck = start_task(threads, [released = release.get_future().share()] { released.wait(); });
  }
  release.set_value();
  const pid_t thread = stuck.get();
  EXPECT_NE(thread, ::gettid());
  while (is_alive(thread)) std::this_thread::yield();
}

}  // namespace
}  // namespace postern
