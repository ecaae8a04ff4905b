#include "userspace-proxy/base/recorder.hpp"

#include <algorithm>
#include <thread>
#include <utility>

namespace postern::proxy {
namespace {

constexpr double kBurstSeconds = 10;
constexpr std::uint64_t kUrgentBacklog = kLaneBytes / 8;
constexpr std::uint32_t kEventsBetweenUrgings = 128;
constexpr std::uint64_t kCrowdedBacklog = kLaneBytes / 2;
constexpr std::chrono::seconds kReaderTimeout{2};

}  // namespace

bool Recorder::admit_denial(Clock::time_point now) {
  const std::chrono::duration<double> elapsed = now - std::exchange(last_denial_, now);
  recent_denials_ = std::clamp(recent_denials_ - elapsed.count() * rate_, 0.0, kBurstSeconds * rate_);
  if (recent_denials_ + 1 > kBurstSeconds * rate_) return false;
  ++recent_denials_;
  return true;
}

void Recorder::record(FlowEvent event, Clock::time_point now) {
  event.time = std::chrono::system_clock::now();
  if (ending_ && event.reason == Reason::policy_changed) {
    event.verdict = Verdict::allow;
    event.reason = Reason::sandbox_ended;
  }
  const bool denial = event.verdict == Verdict::deny;
  if (denial) count(Counter::denials);
  if ((denial && !admit_denial(now)) || !state_.append(event)) count(Counter::events_dropped);

  const bool urgent =
      is_crowded() || (++since_urgent_ >= kEventsBetweenUrgings && state_.backlog() >= kUrgentBacklog);
  if (urgent) since_urgent_ = 0;
  listener_(urgent);
}

bool Recorder::is_crowded() const {
  return state_.backlog() >= kCrowdedBacklog && state_.consumed() != reader_stuck_at_;
}

void Recorder::await_room() {
  for (const auto deadline = Clock::now() + kReaderTimeout; is_crowded();) {
    if (Clock::now() > deadline) reader_stuck_at_ = state_.consumed();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

OpenFlow::OpenFlow(Recorder& recorder) : recorder_(recorder) {
  recorder_.state_.set_open_flows(++recorder_.open_flows_);
}

void OpenFlow::count_out(std::uint64_t bytes) {
  bytes_out_ += bytes;
  recorder_.count(Counter::bytes_out, bytes);
}

void OpenFlow::count_in(std::uint64_t bytes) {
  bytes_in_ += bytes;
  recorder_.count(Counter::bytes_in, bytes);
}

void OpenFlow::close(FlowEvent event) {
  const auto now = Recorder::Clock::now();
  event.bytes_out = bytes_out_;
  event.bytes_in = bytes_in_;
  event.duration_ms = static_cast<std::uint64_t>((now - start_) / std::chrono::milliseconds(1));
  recorder_.record(event, now);
  release();
}

void OpenFlow::release() {
  if (std::exchange(open_, false)) recorder_.state_.set_open_flows(--recorder_.open_flows_);
}

}  // namespace postern::proxy
