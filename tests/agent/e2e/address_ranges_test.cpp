// Ranges with a meaning of their own on a node: those that DNS hands out, and global ones that are local.
#include <gmock/gmock.h>

#include <csignal>

#include "tests/agent/e2e/helpers.hpp"

namespace postern::test {
namespace {

using testing::HasSubstr;

TEST(SyntheticRange, ARuleWithinItIsRefusedByName) {
  const std::string policy = policy_with("egress: [{name: lab, cidrs: [198.18.5.5/32], ports: [7000]}]");
  const fs::path file = bed().write(policy);
  const auto names_it = AllOf(HasSubstr("lab"), HasSubstr("198.18.0.0/15"));
  const Words check{bed().postern, "policy", "check", "--strict", file};
  const Words explain{bed().postern, "policy", "explain", file, "GET", "tcp://198.18.5.5:7000"};
  for (const Words& command : {check, explain}) {
    const Result result = execute({command});
    EXPECT_EQ(result.status, 1) << result;
    EXPECT_THAT(result.out, HasSubstr("198.18.0.0/15"));
    EXPECT_EQ(execute({command + Words{"--synthetic-range", "100.64.0.0/16"}}).status, 0);
  }
  EXPECT_THAT(execute({{bed().postern, "run", "--policy", file, "--", "true"}}).err, names_it);

  const Agent usual;
  EXPECT_THAT(refusal_of([&] { usual.add({.policy = policy}); }), names_it);
  const Enrolled sandbox = usual.add_web(kWebKey);
  EXPECT_THAT(refusal_of([&] { usual.update(sandbox.name(), {.policy = policy}); }), names_it);

  const Agent other(settings_flag("syntheticRange: 100.64.0.0/16"));
  EXPECT_EQ(try_connect(other.add({.policy = policy}).cgroup, at("198.18.5.5", kEcho)), ENETUNREACH);
}

// The address is held by the test's own namespace.
struct LocalAddresses : testing::Test {
  LocalAddresses() {
    shell("ip address add 34.118.224.10/32 dev lo");
    listener = listen_on(at("34.118.224.10", kEcho));
    origins().resolver.set("service.test", {"34.118.224.10"}, 60);
  }
  ~LocalAddresses() override { shell("ip address del 34.118.224.10/32 dev lo"); }

  static Enrolled add_to(const Agent& agent, std::string_view more = "") {
    return agent.add({.policy = policy_with(fmt::format(
                          "egress: [{{hosts: [service.test], ports: [7000], protocol: tcp, {}}}]", more))});
  }
  void expect_reached(const Enrolled& sandbox) const {
    const rig::Wire wire = dial(sandbox.cgroup, "service.test", kEcho);
    await("the worker's dial", [&] { return is_readable(listener.get()); });
    const Descriptor accepted(::accept(listener.get(), nullptr, nullptr));
  }
  void expect_refused(const Agent& agent, const Enrolled& sandbox) const {
    const rig::Wire wire = dial(sandbox.cgroup, "service.test", kEcho);
    await_record(agent.audit, {{"reason", "private-address"}, {"sandbox.name", sandbox.name()}});
    EXPECT_FALSE(is_readable(listener.get()));
    const Cgroup worker = Cgroup::open(agent.worker_cgroup(sandbox).path() / "lane0");
    EXPECT_EQ(try_connect(worker, at("34.118.224.10", kEcho)), EPERM);
  }

  Descriptor listener;
};

TEST_F(LocalAddresses, AreGuardedLikePrivateOnes) {
  const Agent plain;
  expect_reached(add_to(plain));
  const Agent agent(settings_flag("localAddresses: [34.118.224.0/20]"));
  expect_refused(agent, add_to(agent));
  expect_reached(add_to(agent, "allowAddresses: [34.118.224.10]"));
}

TEST_F(LocalAddresses, ThoseOfTheClusterHoldFromAnAgentsStart) {
  Agent agent;
  const Enrolled sandbox = add_to(agent);
  expect_reached(sandbox);
  agent.stop(SIGKILL);
  replace_file(agent.state / "private/cluster/ranges.json", R"(["34.118.224.0/20"])", 0600);
  agent.start();
  expect_refused(agent, sandbox);
}

}  // namespace
}  // namespace postern::test
