#include "agent/core/survey/surveyor.hpp"

#include <sys/eventfd.h>

namespace postern {
namespace {

// What arrives just as a survey starts is found by the next. With the 2 s between checks, that makes 8 s.
constexpr std::chrono::seconds kMaxTwoSurveys{6};
constexpr std::chrono::seconds kMaxAdmission{30};
constexpr std::chrono::seconds kMaxProgramLoad{30};
// How often a caller that waits asks whether the survey is overdue.
constexpr std::chrono::milliseconds kOverdueCheck{250};

}  // namespace

SurveyJob::SurveyJob(EventLoop& loop, SpareThreads& threads, SurveyRequest request,
                     std::function<void()> done)
    : done_event_(std::make_shared<Descriptor>(check(::eventfd(0, EFD_CLOEXEC), "start a survey"))),
      watch_(loop, done_event_->get()) {
  watch_.when_readable(std::move(done));
  const bool populated = request.cgroup.populated();
  // The first search loads a BPF program, which is too slow for the loop. The survey's clock starts when
  // that is done, or after kMaxProgramLoad, so that a load that hangs still makes the survey overdue.
  static std::atomic<bool> is_loaded = false;
  const bool loads = populated && request.sockets && !is_loaded;
  times_->begun = loads ? started_ + kMaxProgramLoad : started_;
  std::promise<Survey> promise;
  result_ = promise.get_future();
  auto work = [request = std::move(request), promise = std::move(promise), populated, loads, times = times_,
               done_event = done_event_, stop = stop_.get_token()]() mutable {
    try {
      if (loads) {
        SocketSearch::reads_kernel();
        is_loaded = true;
        times->begun = std::min(times->begun.load(), SurveyClock::now());
      }
      Survey survey =
          survey_workload(request, populated ? request.cgroup.threads() : std::vector<pid_t>(), stop);
      times->ended = SurveyClock::now();
      promise.set_value(std::move(survey));
    } catch (const std::exception& error) {
      times->ended = SurveyClock::now();
      promise.set_exception(std::make_exception_ptr(Error("{}", error.what())));
    }
    ::eventfd_write(done_event->get(), 1);
  };
  if (populated) {
    threads.run(std::packaged_task<void()>(std::move(work)));
  } else {
    work();
  }
}

SurveyClock::duration SurveyJob::elapsed() const {
  const SurveyClock::time_point end = is_done() ? times_->ended : SurveyClock::now();
  return end - std::min(times_->begun.load(), end);
}

bool SurveyJob::is_done() const {
  return result_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

Async<Survey> survey_for_change(EventLoop& loop, SpareThreads& threads, Condition& changed, const Turn& turn,
                                SurveyRequest request) {
  const std::string path = request.cgroup.path();
  SurveyJob job(loop, threads, std::move(request), [&] { changed.notify(); });
  if (co_await turn.wait([&] { return job.is_done(); }, kMaxAdmission)) co_return job.take();
  throw Error("cannot hold {}: its processes and sockets could not all be checked within {} s", path,
              kMaxAdmission.count());
}

void Surveyor::start(const std::function<SurveyRequest()>& make_request) {
  if (job_) return;
  try {
    job_.emplace(loop_, threads_, make_request(), [this] { finish(); });
  } catch (const Error& error) {
    last_start_ = SurveyClock::now();
    last_elapsed_ = {};
    failure_ = error.what();
    return;
  }
  if (job_->is_done()) finish();
}

Async<> Surveyor::await_end() {
  co_await ended_.wait([this, earlier = last_start_] { return last_start_ != earlier; }, kOverdueCheck);
}

void Surveyor::finish() {
  ended_.notify();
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
