#include "userspace-proxy/io/allowance.hpp"

#include <algorithm>
#include <ctime>
#include <utility>

namespace postern::proxy {
namespace {

// Each window takes at most this part of what the others leave. So windows in use tend to one size, and some
// is left for the next.
constexpr std::size_t kShareDivisor = 8;
constexpr std::size_t kHeadStartDivisor = 4;  // of the allowance
constexpr std::size_t kGrowthFactor = 4;
// A round takes up to two round trips if the window is what holds a flow back, and longer if it is not.
constexpr std::chrono::seconds kQuickRound{2};
constexpr std::chrono::seconds kIdleTime{2};
constexpr std::chrono::milliseconds kReclaimInterval{500};

}  // namespace

Allowance::Clock::time_point Allowance::Clock::now() {
  timespec now{};
  ::clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return time_point(std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec));
}

std::size_t Allowance::share(std::size_t own) const {
  return (size_ - std::min(size_, used_ - own)) / kShareDivisor;
}

void Allowance::reclaim_if_short(Clock::time_point now) {
  if (used_ <= size_ / 2 || now < next_reclaim_) return;
  next_reclaim_ = now + kReclaimInterval;
  for (const Window* window : reclaimable_) {
    if (window->held_ > window->bounds_.min && now - window->last_use_ > kIdleTime) window->on_idle_();
  }
}

Window::Window(Allowance& allowance, Bounds bounds, std::function<void()> on_idle)
    : allowance_(allowance),
      bounds_(bounds),
      on_idle_(std::move(on_idle)),
      size_(bounds.min),
      held_(bounds.min) {
  if (on_idle_) entry_ = allowance_.reclaimable_.insert(allowance_.reclaimable_.end(), this);
}

Window::~Window() {
  reset();
  if (on_idle_) allowance_.reclaimable_.erase(entry_);
}

void Window::resize(std::size_t size, std::size_t held) {
  allowance_.used_ = allowance_.used_ - held_ + held;
  size_ = size;
  held_ = held;
  counted_ = 0;
}

void Window::reset() {
  resize(bounds_.min, bounds_.min);
}

void Window::take_head_start(std::size_t max) {
  const std::size_t part = allowance_.size_ / kHeadStartDivisor;
  const std::size_t size = std::min(max, held_ + (part - std::min(part, allowance_.used_)) / kShareDivisor);
  last_use_ = Clock::now();
  if (size > held_) resize(size, size);
}

void Window::count(std::size_t bytes, Clock::time_point now) {
  last_use_ = now;
  if (counted_ == 0) round_start_ = now;
  counted_ += bytes;
  if (counted_ < held_) return;

  allowance_.reclaim_if_short(now);
  const std::size_t share = std::min(bounds_.max, bounds_.min + allowance_.share(held_ - bounds_.min));
  std::size_t size = size_;
  if (share > size_ && now - round_start_ < kQuickRound) size = std::min(share, kGrowthFactor * size_);
  // Shrinking can cost a packet, so it is not done for a little.
  if (share < size_ / 2) size = share;
  resize(size, std::max(size, size_));
}

}  // namespace postern::proxy
