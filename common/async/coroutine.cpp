#include "common/async/coroutine.hpp"

#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>

namespace postern {

namespace asio = boost::asio;

void spawn(EventLoop& loop, Async<> task) {
  // Otherwise co_spawn() would run its first step here.
  asio::post(loop.context(), [&loop, task = std::move(task)]() mutable {
    asio::co_spawn(loop.context(), std::move(task), [](const std::exception_ptr& failure) {
      try {
        if (failure) std::rethrow_exception(failure);
      } catch (const std::exception& error) {
        spdlog::warn("{}", error.what());
      }
    });
  });
}

void run_to_end(EventLoop& loop, Async<> task) {
  asio::io_context& context = loop.context();
  const auto outcome = std::make_shared<std::optional<std::exception_ptr>>();
  asio::co_spawn(context, std::move(task),
                 [outcome](const std::exception_ptr& failure) { *outcome = failure; });
  while (!*outcome) {
    try {
      if (context.run_one() == 0) context.restart();
    } catch (const std::exception& error) {
      spdlog::warn("{}", error.what());
    }
  }
  if (**outcome) std::rethrow_exception(**outcome);
}

Async<> sleep_for(std::chrono::nanoseconds time) {
  asio::steady_timer timer(co_await asio::this_coro::executor, time);
  co_await timer.async_wait(asio::use_awaitable);
}

Async<> readable(EventLoop& loop, int fd) {
  Condition fired;
  bool is_ready = false;
  Watch watch(loop, fd);
  watch.when_readable([&] {
    is_ready = true;
    fired.notify();
  });
  co_await fired.wait([&] { return is_ready; });
}

Async<Descriptor> accept(EventLoop& loop, const Descriptor& listener) {
  for (;;) {
    co_await readable(loop, listener.get());
    Descriptor socket(::accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (socket) co_return socket;
    // Such as for want of descriptors.
    if (errno != EAGAIN) co_await sleep_for(std::chrono::milliseconds(100));
  }
}

struct Condition::Waiter {
  asio::steady_timer timer;
};

void Condition::notify() {
  for (const std::weak_ptr<Waiter>& entry : std::exchange(waiters_, {})) {
    if (const auto waiter = entry.lock()) waiter->timer.cancel();
  }
}

Async<bool> Condition::wait(std::function<bool()> is_met, std::chrono::milliseconds timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (!is_met()) {
    if (std::chrono::steady_clock::now() >= deadline) co_return false;
    const auto executor = co_await asio::this_coro::executor;
    const auto waiter = std::make_shared<Waiter>(Waiter{{executor, deadline}});
    std::erase_if(waiters_, [](const std::weak_ptr<Waiter>& entry) { return entry.expired(); });
    waiters_.push_back(waiter);
    boost::system::error_code notified;
    co_await waiter->timer.async_wait(asio::redirect_error(asio::use_awaitable, notified));
  }
  co_return true;
}

}  // namespace postern
