// Runs surveys of workloads, each on a thread of its own, so that no workload holds up the event loop or
// another's survey.
#pragma once

#include <chrono>
#include <functional>
#include <future>
#include <map>
#include <string>

#include "agent/core/leases/ledger.hpp"
#include "agent/core/survey/workload.hpp"
#include "common/async/event_loop.hpp"

namespace postern {

using SurveyClock = std::chrono::steady_clock;

// Like its base, it asks the caller to put the same request again.
class StillSurveying : public StillMinting {
 public:
  const char* what() const noexcept override { return "its processes are still being checked"; }
};

// One survey. Destroying it calls the survey off, and does not wait: the thread may be stuck on a lock that
// the workload holds.
class SurveyJob {
 public:
  // That of an empty cgroup is done on return.
  explicit SurveyJob(SurveyRequest request);
  SurveyJob(const SurveyJob&) = delete;
  SurveyJob& operator=(const SurveyJob&) = delete;
  ~SurveyJob() { stop_.request_stop(); }

  SurveyClock::time_point started() const { return started_; }
  // Until now, or until it was done.
  SurveyClock::duration elapsed() const;
  bool is_done(std::chrono::milliseconds wait = {}) const;
  // Once it is done. Throws Error if it failed.
  Survey take() { return result_.get(); }

 private:
  SurveyClock::time_point started_ = SurveyClock::now();
  std::shared_ptr<SurveyClock::time_point> ended_ = std::make_shared<SurveyClock::time_point>();
  std::stop_source stop_;
  std::future<Survey> result_;
};

// The surveys that requests to add or update a sandbox are waiting for.
class Admissions {
 public:
  // Starts the survey, or finds the one that the same request started earlier. Throws StillSurveying until
  // it is done, and Error if it fails or takes too long.
  Survey take(SurveyRequest request);

 private:
  std::map<std::string, SurveyJob> jobs_;
};

// The surveys of one sandbox, one at a time.
class Surveyor {
 public:
  // `receive` gets each survey that succeeds, on the event loop.
  Surveyor(EventLoop& loop, std::function<void(Survey)> receive)
      : receive_(std::move(receive)), timer_(loop) {}

  // Does nothing while one is running.
  void start(const std::function<SurveyRequest()>& make_request);
  bool is_running() const { return job_.has_value(); }
  // When the latest survey that is over started, and ended.
  SurveyClock::time_point last_start() const { return last_start_; }
  SurveyClock::time_point last_end() const { return last_start_ + last_elapsed_; }
  // Could something have been in the workload for too long, unseen?
  bool is_overdue() const;
  // Why the findings cannot be relied on; empty if they can.
  std::string trouble() const;

 private:
  void poll(std::chrono::milliseconds pause);

  std::function<void(Survey)> receive_;
  Timer timer_;
  std::optional<SurveyJob> job_;
  SurveyClock::time_point last_start_;
  SurveyClock::duration last_elapsed_{};
  std::string failure_;
};

}  // namespace postern
