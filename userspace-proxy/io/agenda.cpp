#include "userspace-proxy/io/agenda.hpp"

namespace postern::proxy {

void Agenda::run() {
  if (running_) return;
  running_ = true;
  for (std::size_t next = 0; next < queue_.size();) {
    if (Task* task = queue_[next++]) {
      task->place_.reset();
      task->run();
    }
  }
  queue_.clear();
  running_ = false;
}

Task::~Task() {
  if (place_) agenda_.queue_[*place_] = nullptr;
}

void Task::enqueue() {
  if (place_) return;
  agenda_.queue_.push_back(this);
  place_ = agenda_.queue_.size() - 1;
}

void Task::schedule() {
  enqueue();
  if (agenda_.running_ || agenda_.posted_) return;
  agenda_.posted_ = true;
  agenda_.loop_.post([&agenda = agenda_] {
    agenda.posted_ = false;
    agenda.run();
  });
}

void Task::run_now() {
  enqueue();
  agenda_.run();
}

}  // namespace postern::proxy
