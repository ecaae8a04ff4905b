#include "userspace-proxy/process/scheduling.hpp"

#include <gtest/gtest.h>
#include <sched.h>
#include <sys/resource.h>

#include "tests/userspace-proxy/confinement/child.hpp"

namespace postern::rig {
namespace {

TEST(ShortTurns, LeaveTheNicenessAndPolicyThatAnAdminChose) {
  for (const int policy : {SCHED_OTHER, SCHED_BATCH}) {
    Child worker([&] {
      const sched_param none{};
      check(::sched_setscheduler(0, policy, &none), "set a policy");
      check(::setpriority(PRIO_PROCESS, 0, 19), "be nice");
      proxy::ask_for_short_turns();
      return ::sched_getscheduler(0) == policy ? ::getpriority(PRIO_PROCESS, 0) : 0;
    });
    EXPECT_EQ(worker.wait(), 19) << policy;
  }
}

}  // namespace
}  // namespace postern::rig
