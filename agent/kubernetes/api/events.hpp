// Raises Kubernetes Events, without ever making the caller wait.
#pragma once

#include <atomic>
#include <condition_variable>
#include <ctime>
#include <deque>
#include <mutex>
#include <thread>

#include "agent/kubernetes/api/client.hpp"
#include "agent/kubernetes/api/objects.hpp"

namespace postern::kubernetes {

struct Event {
  Identity about;
  std::string reason;
  std::string message;
  bool warning = true;
  bool about_policy = false;  // not about a pod
  bool expendable = false;    // a sandbox can cause it at will, so it gives way to the others
  std::time_t time = std::time(nullptr);
};

// Events wait, in a bounded queue, while the API server is away.
class EventPoster {
 public:
  EventPoster(ApiServer server, std::string node);

  void raise(Event event);
  std::uint64_t dropped() const { return dropped_; }

 private:
  void send_all(const std::stop_token& stop);
  // False if it is worth another try.
  bool send(ApiClient& client, const Event& event);

  ApiServer server_;
  std::string node_;
  std::mutex mutex_;
  std::condition_variable_any waiting_;
  std::deque<Event> queue_;
  std::atomic<std::uint64_t> dropped_ = 0;
  std::jthread thread_;
};

}  // namespace postern::kubernetes
