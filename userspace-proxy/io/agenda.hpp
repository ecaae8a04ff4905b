// Runs tasks one after another, so that no connection is entered while it is already running.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "userspace-proxy/io/event_loop.hpp"

namespace postern::proxy {

class Task;

class Agenda {
 public:
  explicit Agenda(EventLoop& loop) : loop_(loop) {}

  EventLoop& loop() const { return loop_; }
  // Runs every scheduled task, and those that they schedule.
  void run();

 private:
  friend class Task;

  EventLoop& loop_;
  std::vector<Task*> queue_;
  bool running_ = false;
  bool deferred_ = false;
};

// Whatever has news for a task leaves it in a buffer or a flag and schedules it. A task may destroy itself.
class Task {
 public:
  explicit Task(Agenda& agenda) : agenda_(agenda) {}
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  virtual ~Task();

  void schedule();
  // For a callback of the event loop, as its last act. The tasks of all ready sockets run together, and then
  // those that they schedule: the same code runs while it is in the caches, and peers are woken less often.
  void run_in_batch();

 private:
  friend class Agenda;

  virtual void run() = 0;

  Agenda& agenda_;
  std::optional<std::size_t> place_;
};

}  // namespace postern::proxy
