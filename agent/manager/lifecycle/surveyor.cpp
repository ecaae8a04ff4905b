#include "agent/manager/lifecycle/surveyor.hpp"

namespace postern {
namespace {

// What arrives just as a survey starts is found by the next. With the 2 s between checks, that makes 8 s.
constexpr std::chrono::seconds kMaxTwoSurveys{6};
constexpr std::chrono::seconds kMaxAdmission{30};
// How often a caller that waits asks whether the survey is overdue.
constexpr std::chrono::milliseconds kOverdueCheck{250};

}  // namespace

Async<Survey> survey_for_change(EventLoop& loop, CoreLink& core, Condition& changed, const Turn& turn,
                                const CgroupRef& cgroup, SurveyOrder order) {
  order.is_for_change = true;
  auto survey = core.start<&core::Workloads::survey>(loop, [&] { changed.notify(); }, cgroup.id(), order);
  if (co_await turn.wait([&] { return survey.is_ready(); }, kMaxAdmission)) co_return survey.take();
  throw Error("cannot hold {}: its processes and sockets could not all be checked within {} s",
              cgroup.path().native(), kMaxAdmission.count());
}

std::vector<Finding> one_for_each_risk(std::vector<Finding> findings) {
  std::vector<Finding> first;
  for (Finding& finding : findings) {
    if (std::ranges::count(first, finding.risk, &Finding::risk) == 0) first.push_back(std::move(finding));
  }
  std::ranges::sort(first, {}, &Finding::risk);
  return first;
}

void Surveyor::start(const std::function<SurveyOrder()>& make_order) {
  if (running_) return;
  started_ = SurveyClock::now();
  running_ = core_.start<&core::Workloads::survey>(loop_, [this] { finish(); }, sandbox_, make_order());
}

Async<> Surveyor::await_end() {
  co_await ended_.wait([this, earlier = last_start_] { return last_start_ != earlier; }, kOverdueCheck);
}

void Surveyor::finish() {
  ended_.notify();
  last_start_ = started_;
  last_elapsed_ = SurveyClock::now() - started_;
  std::optional<Survey> survey;
  try {
    survey = std::exchange(running_, std::nullopt)->take();
    last_elapsed_ = survey->elapsed;
    failure_.clear();
  } catch (const Error& error) {
    failure_ = error.what();
  }
  if (survey) receive_(std::move(*survey));
}

bool Surveyor::is_overdue() const {
  const auto is_overdue_since = [this](SurveyClock::time_point begun) {
    return running_ && !running_->is_ready() && last_elapsed_ + (SurveyClock::now() - begun) > kMaxTwoSurveys;
  };
  return last_elapsed_ > kMaxTwoSurveys ||
         (is_overdue_since(started_) && is_overdue_since(core_.ask<&core::Workloads::search_ready_at>()));
}

std::string Surveyor::trouble() const {
  if (!failure_.empty()) return fmt::format("its processes and sockets could not be checked: {}", failure_);
  return is_overdue() ? "its processes and sockets take too long to check, so a risk may go unseen" : "";
}

}  // namespace postern
