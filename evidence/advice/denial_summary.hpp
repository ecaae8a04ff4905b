// What `postern run` says at its end about what was refused.
#pragma once

#include "common/worker/flow_event.hpp"
#include "evidence/advice/suggester.hpp"

namespace postern {

class DenialSummary {
 public:
  // A lookup that is refused shows no port. If `command` names one for that host, it is the best guess.
  explicit DenialSummary(const Policy& policy, const std::vector<std::string>& command = {});

  void take(const FlowEvent& event);
  // To standard error; nothing if there was no denial.
  void print() const;

 private:
  const Policy& policy_;
  std::set<std::pair<std::string, std::uint16_t>> named_ports_;
  std::optional<Suggester> suggester_;
  std::uint64_t denied_ = 0;
  std::uint64_t would_deny_ = 0;
};

}  // namespace postern
