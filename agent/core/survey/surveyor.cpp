#include "agent/core/survey/surveyor.hpp"

#include <algorithm>
#include <thread>

namespace postern {
namespace {

// What arrives just as a survey starts is found by the next. With the 2 s between checks, that makes 8 s.
constexpr std::chrono::seconds kMaxTwoSurveys{6};
constexpr std::chrono::seconds kMaxAdmission{30};
// Enough for most, and it spares the caller a second try.
constexpr std::chrono::milliseconds kAdmissionWait{5};
constexpr std::chrono::milliseconds kMaxSurveyPoll{50};

}  // namespace

SurveyJob::SurveyJob(SurveyRequest request) {
  const bool populated = request.cgroup.populated();
  if (populated && request.sockets) {
    // The first call loads a program. That time is not the workload's.
    SocketSearch::reads_kernel();
    started_ = SurveyClock::now();
  }
  std::promise<Survey> promise;
  result_ = promise.get_future();
  auto work = [request = std::move(request), promise = std::move(promise), populated, ended = ended_,
               stop = stop_.get_token()]() mutable {
    try {
      Survey survey =
          survey_workload(request, populated ? request.cgroup.threads() : std::vector<pid_t>(), stop);
      *ended = SurveyClock::now();
      promise.set_value(std::move(survey));
    } catch (const std::exception& error) {
      *ended = SurveyClock::now();
      promise.set_exception(std::make_exception_ptr(Error("{}", error.what())));
    }
  };
  if (!populated) {
    work();
    return;
  }
  try {
    std::thread(std::move(work)).detach();
  } catch (const std::system_error& error) {
    throw Error("cannot start a thread: {}", error.what());
  }
}

SurveyClock::duration SurveyJob::elapsed() const {
  return (is_done() ? *ended_ : SurveyClock::now()) - started_;
}

bool SurveyJob::is_done(std::chrono::milliseconds wait) const {
  return result_.wait_for(wait) == std::future_status::ready;
}

Survey Admissions::take(SurveyRequest request) {
  // A caller that has given up must not leave an old answer for the next.
  std::erase_if(jobs_, [](const auto& entry) {
    const SurveyJob& job = entry.second;
    return SurveyClock::now() - job.started() >
           std::min<SurveyClock::duration>(job.elapsed(), kMaxAdmission) + kMaxTwoSurveys;
  });
  const std::string path = request.cgroup.path();
  std::string key =
      fmt::format("{} {} {} {} {}", request.cgroup.id(), request.caller, request.sockets.has_value(),
                  request.network_namespace.has_value(), request.powers->network_owner);
  for (const auto& [name, file] : request.powers->files)
    key += fmt::format("\n{} {} {}", name, file.owner, file.path.native());

  const auto [entry, added] = jobs_.try_emplace(key, std::move(request));
  const bool is_done = entry->second.is_done(added ? kAdmissionWait : std::chrono::milliseconds());
  if (!is_done && entry->second.elapsed() < kMaxAdmission) throw StillSurveying();
  const auto job = jobs_.extract(entry);
  if (is_done) return job.mapped().take();
  throw Error("cannot hold {}: its processes and sockets could not all be checked within {} s", path,
              kMaxAdmission.count());
}

void Surveyor::start(const std::function<SurveyRequest()>& make_request) {
  if (job_) return;
  try {
    job_.emplace(make_request());
  } catch (const Error& error) {
    last_start_ = SurveyClock::now();
    last_elapsed_ = {};
    failure_ = error.what();
    return;
  }
  poll(std::chrono::milliseconds(1));
}

void Surveyor::poll(std::chrono::milliseconds pause) {
  if (!job_->is_done())
    return timer_.start(pause, [this, pause] { poll(std::min(pause * 2, kMaxSurveyPoll)); });
  last_start_ = job_->started();
  last_elapsed_ = job_->elapsed();
  std::optional<Survey> survey;
  try {
    survey = job_->take();
    failure_.clear();
  } catch (const Error& error) {
    failure_ = error.what();
  }
  job_.reset();
  if (survey) receive_(std::move(*survey));
}

bool Surveyor::is_overdue() const {
  return last_elapsed_ + (job_ ? job_->elapsed() : SurveyClock::duration()) > kMaxTwoSurveys;
}

std::string Surveyor::trouble() const {
  if (!failure_.empty()) return fmt::format("its processes and sockets could not be checked: {}", failure_);
  return is_overdue() ? "its processes and sockets take too long to check, so a risk may go unseen" : "";
}

}  // namespace postern
