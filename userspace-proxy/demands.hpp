// Asks the agent for credentials that are minted on first use, and bounds how long requests wait for them.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <utility>

#include "userspace-proxy/io/event_loop.hpp"

namespace postern::proxy {

class Demands {
 public:
  struct Handlers {
    std::function<void(const std::string& credential)> ask;
    // Has every waiting request call demand() again.
    std::function<void()> review;
  };

  // More than a provider's longest timeout, so it runs out only while no agent answers.
  static constexpr std::chrono::seconds kTimeout{70};

  Demands(EventLoop& loop, Handlers handlers, std::chrono::milliseconds timeout = kTimeout)
      : handlers_(std::move(handlers)), timeout_(timeout), deadline_(loop) {}

  // Says whether the request should wait. It is reviewed when a configuration comes, or time is up.
  bool demand(const std::string& credential) {
    if (overdue_) return false;
    if (asked_.insert(credential).second) handlers_.ask(credential);
    if (!std::exchange(timing_, true)) deadline_.start(timeout_, [this] { give_up(); });
    return true;
  }

  // These two go around the review of a new configuration. It may come from an agent that was never asked.
  void forget() { asked_.clear(); }
  void stop_if_met() {
    if (!asked_.empty()) return;
    timing_ = false;
    deadline_.cancel();
  }

 private:
  void give_up() {
    timing_ = false;
    asked_.clear();
    overdue_ = true;
    handlers_.review();
    overdue_ = false;
  }

  Handlers handlers_;
  std::chrono::milliseconds timeout_;
  Timer deadline_;
  std::set<std::string> asked_;
  bool timing_ = false;
  bool overdue_ = false;
};

}  // namespace postern::proxy
