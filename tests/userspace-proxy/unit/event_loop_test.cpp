#include "userspace-proxy/io/event_loop.hpp"

#include <gtest/gtest.h>
#include <sys/eventfd.h>

#include <optional>
#include <string>
#include <thread>

#include "common/descriptor.hpp"
#include "common/error.hpp"

namespace postern::proxy {
namespace {

using std::chrono::milliseconds;

struct EventLoopTest : testing::Test {
  // Long enough for all that is ready to have run.
  void run_a_while() {
    Timer end(loop);
    end.start(milliseconds(5), [this] { loop.post([this] { loop.stop(); }); });
    loop.run();
  }

  EventLoop loop;
  const Descriptor ready{::eventfd(1, 0)};
  int fired = 0;
};

TEST_F(EventLoopTest, EachWaitFiresOnceThoughTheDescriptorWasReadyBefore) {
  Watch watch(loop, ready.get());
  for (int wait = 1; wait <= 3; ++wait) {
    watch.when_readable([] { FAIL() << "it was replaced"; });
    watch.when_readable([&] { ++fired; });
    run_a_while();
    EXPECT_EQ(fired, wait);
  }
}

TEST_F(EventLoopTest, ACallbackMayDestroyItsWatchAndNoOtherRunsThen) {
  std::optional<Watch> watch(std::in_place, loop, ready.get());
  const auto destroy = [&] {
    watch.reset();
    ++fired;
  };
  watch->when_readable(destroy);
  watch->when_writable(destroy);
  run_a_while();
  EXPECT_EQ(fired, 1);
  EXPECT_EQ(::eventfd_write(ready.get(), 1), 0);
}

TEST_F(EventLoopTest, ATimerThatHasExpiredCanStillBeReplaced) {
  Timer first(loop);
  Timer second(loop);
  first.start(milliseconds(-2), [&] { second.start(std::chrono::hours(1), [&] { ++fired; }); });
  second.start(milliseconds(0), [&] { ++fired; });
  run_a_while();
  EXPECT_EQ(fired, 0);
}

TEST_F(EventLoopTest, DeferredTasksRunInOrderAfterAllThatIsReadyAndBeforeTheNextWait) {
  const Descriptor also_ready(::eventfd(1, 0));
  Watch first(loop, ready.get());
  Watch second(loop, also_ready.get());
  std::string order;
  const auto on_ready = [&] {
    order += 'r';
    loop.defer([&, place = ++fired] {
      order += std::to_string(place);
      if (place == 2) loop.defer([&] { loop.stop(); });
    });
  };
  first.when_readable(on_ready);
  second.when_readable(on_ready);
  loop.run();
  EXPECT_EQ(order, "rr12");
}

TEST_F(EventLoopTest, RunsAgainAfterAnExceptionAndTakesTasksFromOtherThreads) {
  loop.post([] { throw Error("from a callback"); });
  EXPECT_THROW(loop.run(), Error);
  const std::jthread other([&] {
    loop.post([&] {
      ++fired;
      loop.stop();
    });
  });
  loop.run();
  EXPECT_EQ(fired, 1);
}

}  // namespace
}  // namespace postern::proxy
