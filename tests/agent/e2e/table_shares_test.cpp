// No sandbox can use up another's room in the kernel's rule table, and no change is left half applied.
#include <bpf/bpf.h>
#include <gmock/gmock.h>

#include <csignal>

#include "tests/agent/e2e/helpers.hpp"

namespace postern::test {
namespace {

using testing::Contains;
using testing::HasSubstr;

// A list entry that takes about this many entries in the kernel's table.
std::string bulky_entry(int entries) {
  std::string ranges;
  for (int range = 0; range < entries / 10; ++range)
    ranges += fmt::format("10.7.{}.{},", range / 256, range % 256);
  return fmt::format("{{cidrs: [{}], ports: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]}}", ranges);
}

struct RuleTable : testing::Test {
  Enrolled add_bulky(int entries) const {
    return agent.add_web(kWebKey, echo_rule() + "," + bulky_entry(entries));
  }
  std::string refusal_of_policy(const Enrolled& sandbox, const std::string& policy) const {
    return refusal_of([&] { agent.update(sandbox.name(), {.policy = policy}); });
  }

  Agent agent{settings_flag("{sharedTableEntries: 10000, acceptRisks: [socket-families]}")};
};

TEST_F(RuleTable, ANeighbourKeepsItsOwnWhenThePoolIsEmpty) {
  const Enrolled large = add_bulky(13000);
  EXPECT_THAT(refusal_of([&] { add_bulky(6000); }), HasSubstr("sharedTableEntries"));
  const Enrolled neighbour = add_bulky(3500);
  EXPECT_EQ(try_connect(neighbour.cgroup, at(kOrigin, kEcho)), 0);
  EXPECT_EQ(refusal_of_policy(neighbour, web_policy(bulky_entry(3500))), "");
  EXPECT_EQ(try_connect(neighbour.cgroup, at(kOrigin, kEcho)), EPERM);
  EXPECT_EQ(refusal_of_policy(large, web_policy(bulky_entry(13000))), "");
  EXPECT_EQ(try_connect(large.cgroup, at(kOrigin, kEcho)), EPERM);
  EXPECT_TRUE(agent.status().healthy);

  agent.stop(SIGKILL);
  agent.start();
  EXPECT_THAT(refusal_of([&] { add_bulky(6000); }), HasSubstr("sharedTableEntries"));
  agent.remove(large.name());
  EXPECT_TRUE(add_bulky(6000).status.healthy);
}

TEST_F(RuleTable, ANarrowingThatDoesNotFitClosesTheSandbox) {
  const Enrolled sandbox = agent.add_web(kWebKey, echo_rule());
  const auto workload = occupy(sandbox);
  EXPECT_THAT(refusal_of_policy(sandbox, web_policy(echo_rule() + "," + bulky_entry(20000))),
              HasSubstr("sharedTableEntries"));
  EXPECT_EQ(sandbox.key_seen(), kWebKey);

  EXPECT_THAT(refusal_of_policy(sandbox, web_policy(bulky_entry(20000))), HasSubstr("it is closed"));
  EXPECT_EQ(try_connect(sandbox.cgroup, at(kOrigin, kEcho)), EPERM);
  agent.stop(SIGKILL);
  agent.start();
  EXPECT_FALSE(agent.status().healthy);
  EXPECT_THAT(agent.show(sandbox.name()).problems, Contains(HasSubstr("sharedTableEntries")));
  EXPECT_THAT(await_record(agent.audit, {{"action", "close"}})["detail"], HasSubstr("sharedTableEntries"));

  EXPECT_TRUE(agent.add(sandbox.cgroup, {.policy = policy_with("egress: [" + echo_rule() + "]")}).healthy);
  EXPECT_EQ(try_connect(sandbox.cgroup, at(kOrigin, kEcho)), 0);
}

TEST_F(RuleTable, ASandboxThatWasClosedSoStaysClosedWhileEmptyUntilItIsRemoved) {
  const Enrolled sandbox = agent.add_web(kWebKey, echo_rule());
  const std::string large = policy_with("egress: [" + bulky_entry(20000) + "]");
  EXPECT_THAT(refusal_of_policy(sandbox, large), HasSubstr("it is closed"));
  EXPECT_THAT(refusal_of([&] { agent.add(sandbox.cgroup, {.policy = large}); }),
              HasSubstr("sharedTableEntries"));
  agent.stop(SIGKILL);
  agent.start();
  EXPECT_FALSE(agent.status().healthy);
  EXPECT_EQ(try_connect(sandbox.cgroup, at(kOrigin, kEcho)), EPERM);

  {
    const auto workload = occupy(sandbox);
    EXPECT_THAT(agent.remove(sandbox.name()).problems, testing::IsEmpty());
  }
  await("the sandbox to go", [&] { return agent.status().sandboxes.empty(); });
  EXPECT_EQ(try_connect(sandbox.cgroup, at(kOrigin, kEcho)), 0);
}

TEST_F(RuleTable, ANarrowingThatTheKernelRefusesClosesTheSandbox) {
  const Enrolled sandbox = agent.add_web(kWebKey, echo_rule());
  const Enrolled adopted = agent.add_web(kWebKey, echo_rule());
  const auto workload = occupy(sandbox);
  const Descriptor rules(::bpf_obj_get((agent.state / "bpf/maps/rules").c_str()));
  check(::bpf_map_freeze(rules.get()), "freeze the rule table");
  EXPECT_EQ(try_connect(sandbox.cgroup, at(kOrigin, kEcho)), 0);
  EXPECT_THAT(refusal_of_policy(sandbox, web_policy()), HasSubstr("it is closed"));
  EXPECT_EQ(try_connect(sandbox.cgroup, at(kOrigin, kEcho)), EPERM);
  EXPECT_EQ(try_connect(adopted.cgroup, at(kOrigin, kEcho)), 0);

  // A new agent cannot know whether the entries that it finds are those of the record.
  agent.stop(SIGKILL);
  agent.start();
  EXPECT_EQ(try_connect(adopted.cgroup, at(kOrigin, kEcho)), EPERM);
  EXPECT_THAT(agent.show(adopted.name()).problems, Contains(HasSubstr("everything is denied")));
}

}  // namespace
}  // namespace postern::test
