// Picks, out of one pod's denials, the few that become Events. The audit log has them all.
#pragma once

#include <chrono>
#include <deque>
#include <map>
#include <optional>
#include <string>

#include "common/worker/flow_event.hpp"

namespace postern::kubernetes {

class Denials {
 public:
  using Clock = std::chrono::steady_clock;

  // The Event's message, if there is to be one. `space` is the pod's namespace.
  std::optional<std::string> consider(const FlowEvent& event, std::string_view space, Clock::time_point now);

 private:
  bool is_search_attempt(std::string_view host, std::string_view space);

  std::deque<std::string> searched_;
  std::map<std::string, Clock::time_point> raised_;
  Clock::time_point spent_until_ = Clock::time_point::min();
  std::uint64_t left_out_ = 0;
};

}  // namespace postern::kubernetes
