#include "common/async/event_loop.hpp"

#include <sys/epoll.h>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/basic_stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <cstdint>
#include <utility>

#include "common/error.hpp"

namespace postern {

namespace asio = boost::asio;

namespace {

using Executor = asio::io_context::executor_type;
using Clock = std::chrono::steady_clock;
using WaitType = asio::posix::descriptor_base::wait_type;

// The callback may replace itself or destroy its owner, so it runs from the stack.
void fire(std::function<void()>& slot) {
  if (const auto callback = std::exchange(slot, nullptr)) callback();
}

}  // namespace

struct EventLoop::State {
  asio::io_context context{1};
  asio::executor_work_guard<Executor> work{context.get_executor()};
};

EventLoop::EventLoop() : state_(std::make_unique<State>()) {}
EventLoop::~EventLoop() = default;

void EventLoop::run() {
  state_->context.run();
  state_->context.restart();
}

void EventLoop::stop() {
  state_->context.stop();
}

void EventLoop::post(std::function<void()> task) {
  asio::post(state_->context, std::move(task));
}

asio::io_context& EventLoop::context() {
  return state_->context;
}

struct Watch::State {
  explicit State(const Executor& executor) : descriptor(executor) {}

  struct Slot {
    std::function<void()> callback;
    bool is_waiting = false;
  };

  static void wait(const std::shared_ptr<State>& state, WaitType type, Slot& slot,
                   std::function<void()> callback) {
    slot.callback = std::move(callback);
    if (std::exchange(slot.is_waiting, true)) return;
    state->descriptor.async_wait(type, [state, &slot](const boost::system::error_code&) {
      slot.is_waiting = false;
      fire(slot.callback);
    });
  }

  asio::posix::basic_stream_descriptor<Executor> descriptor;
  Slot on_readable;
  Slot on_writable;
};

Descriptor readiness_of(int fd, std::uint32_t events) {
  Descriptor poller(check(::epoll_create1(EPOLL_CLOEXEC), "watch descriptor {}", fd));
  epoll_event event{.events = events};
  check(::epoll_ctl(poller.get(), EPOLL_CTL_ADD, fd, &event), "watch descriptor {}", fd);
  return poller;
}

Watch::Watch(EventLoop& loop, int fd) : state_(std::make_shared<State>(loop.context().get_executor())) {
  boost::system::error_code error;
  if (state_->descriptor.assign(fd, error))
    throw Error("cannot watch descriptor {}: {}", fd, error.message());
}

Watch::~Watch() {
  state_->descriptor.release();
  state_->on_readable.callback = nullptr;
  state_->on_writable.callback = nullptr;
}

void Watch::when_readable(std::function<void()> callback) {
  State::wait(state_, WaitType::wait_read, state_->on_readable, std::move(callback));
}

void Watch::when_writable(std::function<void()> callback) {
  State::wait(state_, WaitType::wait_write, state_->on_writable, std::move(callback));
}

struct Timer::State {
  explicit State(const Executor& executor) : timer(executor) {}

  asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor> timer;
  std::function<void()> callback;
  // A wait that has expired can no longer be cancelled, so each one checks that it is still the latest.
  std::uint64_t generation = 0;
};

Timer::Timer(EventLoop& loop) : state_(std::make_shared<State>(loop.context().get_executor())) {}

Timer::~Timer() {
  cancel();
}

void Timer::start(std::chrono::milliseconds delay, std::function<void()> callback) {
  // Past this, the clock's count would overflow.
  constexpr std::chrono::milliseconds kMaxDelay = std::chrono::years(100);
  state_->timer.expires_after(std::min(delay, kMaxDelay));
  state_->timer.async_wait([state = state_, mine = ++state_->generation](const boost::system::error_code&) {
    if (state->generation == mine) fire(state->callback);
  });
  state_->callback = std::move(callback);
}

void Timer::cancel() {
  if (!state_->callback) return;
  ++state_->generation;
  state_->timer.cancel();
  state_->callback = nullptr;
}

}  // namespace postern
