// Level-triggered epoll, in which a descriptor stays armed between waits. So a connection that waits for
// input again and again costs no system call for it.
#include "userspace-proxy/io/event_loop.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "common/descriptor.hpp"
#include "common/error.hpp"

namespace postern::proxy {
namespace {

using Clock = std::chrono::steady_clock;

struct Deadline;
using Deadlines = std::multimap<Clock::time_point, Deadline*>;

struct Deadline {
  std::function<void()> callback;
  std::optional<Deadlines::iterator> place;
};

struct Interest {
  void wait(std::uint32_t event, std::function<void()>& slot, std::function<void()> callback);
  void arm(std::uint32_t events);
  void handle(epoll_event& event);

  int poller = -1;
  int fd = -1;
  std::uint32_t armed = EPOLLIN;
  bool is_non_blocking = false;
  std::function<void()> on_readable;
  std::function<void()> on_writable;
};

// The callback may replace itself or destroy its owner, so it runs from the stack.
void fire(std::function<void()>& slot) {
  if (const auto callback = std::exchange(slot, nullptr)) callback();
}

}  // namespace

struct EventLoop::State {
  State();

  void turn();
  void run_posted();
  void run_timers();
  void set_alarm();

  const Descriptor poller{check(::epoll_create1(EPOLL_CLOEXEC), "make an event loop")};
  const Descriptor bell{check(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "make an event loop")};
  const Descriptor alarm{
      check(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), "make an event loop")};
  std::array<epoll_event, 128> events{};
  std::span<epoll_event> unhandled;
  std::vector<std::function<void()>> deferred;
  Deadlines deadlines;
  std::optional<Clock::time_point> alarm_time;
  std::mutex posting;
  std::deque<std::function<void()>> posted;
  std::atomic<bool> stopped = false;
};

struct Watch::State : Interest {
  EventLoop::State& loop;
};

struct Timer::State : Deadline {
  EventLoop::State& loop;
};

EventLoop::State::State() {
  for (const Descriptor* own : {&bell, &alarm}) {
    epoll_event event{.events = EPOLLIN, .data = {.ptr = const_cast<Descriptor*>(own)}};
    check(::epoll_ctl(poller.get(), EPOLL_CTL_ADD, own->get(), &event), "make an event loop");
  }
}

// Runs one watch, or the timers or tasks that are due. What is left after an exception is still ready.
void EventLoop::State::turn() {
  if (unhandled.empty() && !deferred.empty()) {
    std::function<void()> task = std::move(deferred.front());
    deferred.erase(deferred.begin());
    return fire(task);
  }
  if (unhandled.empty()) {
    set_alarm();
    const int count = ::epoll_wait(poller.get(), events.data(), static_cast<int>(events.size()), -1);
    if (count < 0 && errno != EINTR) check(-1, "wait for events");
    unhandled = std::span(events).first(static_cast<std::size_t>(std::max(count, 0)));
    return;
  }
  epoll_event& event = unhandled.front();
  if (event.data.ptr != nullptr && event.data.ptr != &bell && event.data.ptr != &alarm && event.events != 0)
    return static_cast<Interest*>(event.data.ptr)->handle(event);
  unhandled = unhandled.subspan(1);
  if (event.data.ptr == &bell) run_posted();
  if (event.data.ptr == &alarm) run_timers();
}

void EventLoop::State::run_posted() {
  std::unique_lock lock(posting);
  for (std::size_t left = posted.size(); left > 0 && !stopped; --left) {
    std::function<void()> task = std::move(posted.front());
    posted.pop_front();
    lock.unlock();
    fire(task);
    lock.lock();
  }
  if (eventfd_t rings = 0; posted.empty()) ::eventfd_read(bell.get(), &rings);
}

void EventLoop::State::run_timers() {
  // set_alarm() will set it again, which also silences it.
  alarm_time = Clock::time_point::max();
  for (const auto now = Clock::now(); !stopped && !deadlines.empty() && deadlines.begin()->first <= now;) {
    Deadline& timer = *deadlines.begin()->second;
    deadlines.erase(*std::exchange(timer.place, std::nullopt));
    fire(timer.callback);
  }
}

// An alarm that is too early does no harm, so most timers that are started and cancelled never reach the
// kernel.
void EventLoop::State::set_alarm() {
  using std::chrono::nanoseconds;
  itimerspec setting{};
  if (deadlines.empty()) {
    if (alarm_time != Clock::time_point::max()) return;
    alarm_time.reset();
  } else {
    if (alarm_time && *alarm_time <= deadlines.begin()->first) return;
    alarm_time = deadlines.begin()->first;
    const auto delay = std::max<nanoseconds>(*alarm_time - Clock::now(), nanoseconds(1)).count();
    setting.it_value = {delay / 1'000'000'000, delay % 1'000'000'000};
  }
  check(::timerfd_settime(alarm.get(), 0, &setting, nullptr), "set a timer");
}

EventLoop::EventLoop() : state_(std::make_unique<State>()) {}
EventLoop::~EventLoop() = default;

void EventLoop::run() {
  while (!state_->stopped) state_->turn();
  state_->stopped = false;
}

void EventLoop::stop() {
  state_->stopped = true;
  ::eventfd_write(state_->bell.get(), 1);
}

void EventLoop::post(std::function<void()> task) {
  const std::scoped_lock lock(state_->posting);
  state_->posted.push_back(std::move(task));
  if (state_->posted.size() == 1) ::eventfd_write(state_->bell.get(), 1);
}

void EventLoop::defer(std::function<void()> task) {
  state_->deferred.push_back(std::move(task));
}

void Interest::wait(std::uint32_t event, std::function<void()>& slot, std::function<void()> callback) {
  if (int on = 1; !std::exchange(is_non_blocking, true)) ::ioctl(fd, FIONBIO, &on);
  slot = std::move(callback);
  if ((armed & event) == 0) arm(armed | event);
}

void Interest::arm(std::uint32_t events) {
  armed = events;
  // A hang-up is reported whether it is asked for or not: with nothing wanted, let that happen only once.
  epoll_event event{.events = events != 0 ? events : EPOLLONESHOT, .data = {.ptr = this}};
  ::epoll_ctl(poller, EPOLL_CTL_MOD, fd, &event);
}

// Takes one direction out of the event.
void Interest::handle(epoll_event& event) {
  const std::uint32_t wanted = (on_readable ? EPOLLIN : 0U) | (on_writable ? EPOLLOUT : 0U);
  std::uint32_t ready = event.events;
  if ((ready & (EPOLLERR | EPOLLHUP)) != 0) ready = wanted != 0 ? wanted : armed;
  const std::uint32_t direction = (ready & EPOLLOUT) != 0 ? EPOLLOUT : ready & EPOLLIN;
  event.events = ready & ~direction & EPOLLIN;
  if ((wanted & direction) != 0) return fire(direction == EPOLLOUT ? on_writable : on_readable);
  if (armed != wanted) arm(wanted);
}

Watch::Watch(EventLoop& loop, int fd, bool is_non_blocking)
    : state_(std::make_shared<State>(State{{loop.state_->poller.get(), fd}, *loop.state_})) {
  state_->is_non_blocking = is_non_blocking;
  epoll_event event{.events = state_->armed, .data = {.ptr = static_cast<Interest*>(state_.get())}};
  check(::epoll_ctl(loop.state_->poller.get(), EPOLL_CTL_ADD, fd, &event), "watch descriptor {}", fd);
}

Watch::~Watch() {
  ::epoll_ctl(state_->loop.poller.get(), EPOLL_CTL_DEL, state_->fd, nullptr);
  for (epoll_event& event : state_->loop.unhandled) {
    if (event.data.ptr == static_cast<Interest*>(state_.get())) event.data.ptr = nullptr;
  }
}

void Watch::when_readable(std::function<void()> callback) {
  state_->wait(EPOLLIN, state_->on_readable, std::move(callback));
}

void Watch::when_writable(std::function<void()> callback) {
  state_->wait(EPOLLOUT, state_->on_writable, std::move(callback));
}

Timer::Timer(EventLoop& loop) : state_(std::make_shared<State>(State{{}, *loop.state_})) {}

Timer::~Timer() {
  cancel();
}

void Timer::start(std::chrono::milliseconds delay, std::function<void()> callback) {
  // Past this, the clock's count would overflow.
  constexpr std::chrono::milliseconds kMax = std::chrono::years(100);
  const auto place =
      state_->loop.deadlines.emplace(Clock::now() + std::clamp(delay, -kMax, kMax), state_.get());
  cancel();
  state_->place = place;
  state_->callback = std::move(callback);
}

void Timer::cancel() {
  if (state_->place) state_->loop.deadlines.erase(*std::exchange(state_->place, std::nullopt));
  state_->callback = nullptr;
}

}  // namespace postern::proxy
