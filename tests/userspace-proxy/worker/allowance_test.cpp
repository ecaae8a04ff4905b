// How windows grow from the allowance, share it and give it back.
#include "userspace-proxy/io/allowance.hpp"

#include <gmock/gmock.h>

#include <deque>

namespace postern::proxy {
namespace {

struct AllowanceTest : testing::Test {
  static constexpr std::size_t kSize = 64 << 20;
  static constexpr Window::Bounds kBounds{32 << 10, 32 << 20};

  AllowanceTest() { allowance.set_size(kSize); }

  // Enough for any window to end a round, and never more than the allowance is in use.
  void run_rounds(Window& window, int rounds = 10) {
    for (int round = 0; round < rounds; ++round) {
      window.count(kBounds.max, now);
      ASSERT_LE(allowance.used(), kSize);
    }
  }

  Allowance allowance;
  std::deque<Window> windows;
  Window::Clock::time_point now = Window::Clock::now();
};

TEST_F(AllowanceTest, ALoneWindowGrowsFourfoldEachRoundToAnEighthUnlessItIsSlow) {
  Window& window = windows.emplace_back(allowance, kBounds);
  window.count(kBounds.min - 1, now);
  EXPECT_EQ(allowance.used(), 0);
  window.count(1, now += std::chrono::seconds(3));
  EXPECT_EQ(window.size(), kBounds.min);
  run_rounds(window, 1);
  EXPECT_EQ(window.size(), 4 * kBounds.min);
  run_rounds(window);
  EXPECT_EQ(window.size(), kBounds.min + kSize / 8);
  windows.clear();
  EXPECT_EQ(allowance.used(), 0);
}

TEST_F(AllowanceTest, ThousandsThatGrowAndStallStayWithinIt) {
  std::size_t beyond_minimum = 0;
  for (int opened = 0; opened < 2000; ++opened) {
    Window& window = windows.emplace_back(allowance, kBounds);
    window.take_head_start(2 << 20);
    run_rounds(window);
    beyond_minimum += window.size() - kBounds.min;
  }
  EXPECT_GT(beyond_minimum, kSize / 2);
  EXPECT_LE(beyond_minimum, kSize);
}

TEST_F(AllowanceTest, WindowsInUseMakeRoomForLateOnes) {
  for (int opened = 0; opened < 50; ++opened) run_rounds(windows.emplace_back(allowance, kBounds));
  EXPECT_LT(windows.back().size(), 2 * kBounds.min);
  // What was promised counts until a round has passed.
  const std::size_t used = allowance.used();
  run_rounds(windows.front(), 1);
  EXPECT_LT(windows.front().size(), kSize / 16);
  EXPECT_EQ(allowance.used(), used);
  for (int round = 0; round < 20; ++round) {
    for (Window& window : windows) run_rounds(window, 1);
  }
  for (const Window& window : windows) EXPECT_GT(window.size(), kSize / 200);
}

TEST_F(AllowanceTest, IdleWindowsAreTakenBackOnlyWhenItIsShort) {
  const auto open = [&]() -> Window& {
    return windows.emplace_back(allowance, kBounds,
                                [this, place = windows.size()] { windows[place].reset(); });
  };
  run_rounds(open());
  now += std::chrono::seconds(3);
  run_rounds(open());
  EXPECT_GT(windows.front().size(), kSize / 8);
  for (int opened = 0; opened < 50; ++opened) run_rounds(open());
  EXPECT_LT(windows.back().size(), 2 * kBounds.min);
  now += std::chrono::seconds(3);
  run_rounds(windows.back());
  EXPECT_GT(windows.back().size(), kSize / 8);
}

TEST_F(AllowanceTest, HeadStartsTakeAQuarterAtMost) {
  for (int opened = 0; opened < 2000; ++opened)
    windows.emplace_back(allowance, kBounds).take_head_start(2 << 20);
  EXPECT_EQ(windows.front().size(), 2 << 20);
  EXPECT_LE(allowance.used(), kSize / 4);
}

}  // namespace
}  // namespace postern::proxy
