// Runs surveys of workloads, each on a thread of its own, so that no workload holds up the event loop or
// another's survey.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <future>
#include <string>

#include "agent/core/survey/spare_threads.hpp"
#include "agent/core/survey/workload.hpp"
#include "common/async/turns.hpp"

namespace postern {

using SurveyClock = std::chrono::steady_clock;

// One survey. Destroying it calls the survey off, and does not wait: the thread may be stuck on a lock that
// the workload holds.
class SurveyJob {
 public:
  // The loop calls `done`. The survey of an empty cgroup is done on return already.
  SurveyJob(EventLoop& loop, SpareThreads& threads, SurveyRequest request, std::function<void()> done);
  SurveyJob(const SurveyJob&) = delete;
  SurveyJob& operator=(const SurveyJob&) = delete;
  ~SurveyJob() { stop_.request_stop(); }

  SurveyClock::time_point started() const { return started_; }
  // Until now, or until it was done.
  SurveyClock::duration elapsed() const;
  bool is_done() const;
  // Once it is done. Throws Error if it failed.
  Survey take() { return result_.get(); }

 private:
  struct Times {
    std::atomic<SurveyClock::time_point> begun;
    SurveyClock::time_point ended;
  };

  SurveyClock::time_point started_ = SurveyClock::now();
  std::shared_ptr<Times> times_ = std::make_shared<Times>();
  std::stop_source stop_;
  std::future<Survey> result_;
  std::shared_ptr<Descriptor> done_event_;
  Watch watch_;
};

// A survey that a change waits for. Throws Error if it fails or takes too long, and Cancelled.
Async<Survey> survey_for_change(EventLoop& loop, SpareThreads& threads, Condition& changed, const Turn& turn,
                                SurveyRequest request);

// The surveys of one sandbox, one at a time.
class Surveyor {
 public:
  // `receive` gets each survey that succeeds, on the event loop.
  Surveyor(EventLoop& loop, SpareThreads& threads, std::function<void(Survey)> receive)
      : loop_(loop), threads_(threads), receive_(std::move(receive)) {}

  // Does nothing while one is running.
  void start(const std::function<SurveyRequest()>& make_request);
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
  SpareThreads& threads_;
  std::function<void(Survey)> receive_;
  Condition ended_;
  std::optional<SurveyJob> job_;
  SurveyClock::time_point last_start_;
  SurveyClock::duration last_elapsed_{};
  std::string failure_;
};

}  // namespace postern
