// Has the core survey workloads, and tells when a survey takes too long.
#pragma once

#include "agent/manager/link/cgroup_ref.hpp"
#include "common/async/turns.hpp"

namespace postern {

using core::SurveyClock;
using core::SurveyOrder;

// A survey that a change waits for. Throws Error if it fails or takes too long, and Cancelled.
Async<Survey> survey_for_change(EventLoop& loop, CoreLink& core, Condition& changed, const Turn& turn,
                                const CgroupRef& cgroup, SurveyOrder order);
// The first finding of each risk.
std::vector<Finding> one_for_each_risk(std::vector<Finding> findings);

// The surveys of one sandbox, one at a time.
class Surveyor {
 public:
  // `receive` gets each survey that succeeds, on the event loop.
  Surveyor(EventLoop& loop, CoreLink& core, std::uint64_t sandbox, std::function<void(Survey)> receive)
      : loop_(loop), core_(core), sandbox_(sandbox), receive_(std::move(receive)) {}

  // Does nothing while one is running.
  void start(const std::function<SurveyOrder()>& make_order);
  // Waits a moment for the end of the survey that is running.
  Async<> await_end();

  // When the latest survey that is over started, and ended.
  SurveyClock::time_point last_start() const { return last_start_; }
  SurveyClock::time_point last_end() const { return last_start_ + last_elapsed_; }
  // Could something have been in the workload for too long, unseen?
  bool is_overdue() const;
  // Why the findings cannot be relied on; empty if they can.
  std::string trouble() const;

 private:
  void finish();

  EventLoop& loop_;
  CoreLink& core_;
  std::uint64_t sandbox_;
  std::function<void(Survey)> receive_;
  Condition ended_;
  std::optional<CoreLink::Pending<Survey>> running_;
  SurveyClock::time_point started_;
  SurveyClock::time_point last_start_;
  SurveyClock::duration last_elapsed_{};
  std::string failure_;
};

}  // namespace postern
