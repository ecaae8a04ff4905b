// The wait for a credential that is minted on first use.
#include "userspace-proxy/demands.hpp"

#include <gmock/gmock.h>

namespace postern::proxy {
namespace {

using namespace std::chrono_literals;

TEST(Demands, AsksOnceAndGivesUpWhenNoAgentAnswers) {
  EventLoop loop;
  std::vector<std::string> asked;
  std::optional<bool> waits_on;
  Demands demands(loop,
                  {[&](const std::string& credential) { asked.push_back(credential); },
                   [&] {
                     waits_on = demands.demand("a");
                     loop.stop();
                   }},
                  1ms);
  EXPECT_TRUE(demands.demand("a") && demands.demand("a"));
  loop.run();
  EXPECT_EQ(waits_on, false);
  EXPECT_TRUE(demands.demand("a"));
  EXPECT_THAT(asked, testing::ElementsAre("a", "a"));
}

}  // namespace
}  // namespace postern::proxy
