// How long a lease waits after its provider has refused.
#include <gtest/gtest.h>

#include "agent/manager/leases/lease.hpp"

namespace postern {
namespace {

TEST(Backoff, StartsFromAMinuteUnderARateLimitAndDoublesUpToEight) {
  std::vector<Instant> seconds;
  for (const std::uint32_t failures : {1, 2, 3, 4, 5, 1000})
    seconds.push_back(backoff_after(failures, {.rate_limited = true}) / 1000);
  EXPECT_EQ(seconds, (std::vector<Instant>{60, 120, 240, 480, 480, 480}));
  EXPECT_EQ(backoff_after(1, {.seconds = 900, .rate_limited = true}) / 1000, 900);
  EXPECT_LE(backoff_after(1, {}), 1000);
  EXPECT_LE(backoff_after(1000, {}), 60'000);
}

}  // namespace
}  // namespace postern
