// What `postern run` says at its end about what was refused.
#pragma once

#include "agent/advice/suggester.hpp"
#include "common/worker/flow_event.hpp"

namespace postern {

class DenialSummary {
 public:
  explicit DenialSummary(const Policy& policy) : policy_(policy) {}

  void take(const FlowEvent& event);
  // To standard error; nothing if there was no denial.
  void print() const;

 private:
  const Policy& policy_;
  std::optional<Suggester> suggester_;
  std::uint64_t denied_ = 0;
  std::uint64_t would_deny_ = 0;
};

}  // namespace postern
