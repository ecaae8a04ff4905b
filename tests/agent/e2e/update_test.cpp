// An update is whole, is in force when it returns, and cuts only what it no longer allows.
#include <gmock/gmock.h>

#include <thread>

#include "tests/support/agent.hpp"
#include "tests/support/catcher.hpp"

namespace postern::test {
namespace {

using testing::HasSubstr;

TEST(Update, CutsTheStreamsOfARemovedHostAndNoOthers) {
  const Agent agent;
  const Enrolled sandbox = agent.add_web(kWebKey, "{hosts: [api.test], protocol: http}");
  rig::Wire inspected = start_stream(sandbox.dial_api(), "api.test");
  rig::Wire passed = start_stream(sandbox.dial_passed(), "pass.test");
  rig::Wire kept = start_stream(dial(sandbox.cgroup, "api.test", 80), "api.test");

  agent.update(sandbox.name(), {.policy = policy_with("egress: [{hosts: [api.test], protocol: http}]")});
  EXPECT_EQ(look_up(sandbox.cgroup, "pass.test").code, rig::Rcode::no_such_name);
  origins().end_streams();
  for (rig::Wire* cut : {&inspected, &passed}) {
    EXPECT_NE(cut->await_end(), rig::Ending::clean);
    EXPECT_THAT(cut->rest(), testing::Not(HasSubstr("end")));
  }
  EXPECT_THAT(kept.read_through("0\r\n\r\n"), HasSubstr("end"));
  await_record(agent.audit, {{"reason", "policy-changed"}, {"host", "pass.test"}});
  await_record(agent.audit, {{"layer", "credential"}, {"action", "drop"}});
}

TEST(Update, CutsDirectFlowsInTheKernel) {
  const Agent agent;
  const Enrolled sandbox =
      agent.add_web(kWebKey, echo_rule() + "," + echo_rule(kOtherEcho) + "," + echo_rule(kOtherEcho, "udp"),
                    "ingress: [{ports: [8888]}]");
  const auto open = [&](int type, std::uint16_t port) {
    Descriptor socket = socket_in(sandbox.cgroup, type);
    connect_to(socket.get(), at(kOrigin, port));
    EXPECT_TRUE(echoes(socket.get()));
    return socket;
  };
  const Descriptor kept = open(SOCK_STREAM, kEcho);
  const Descriptor stream = open(SOCK_STREAM, kOtherEcho);
  const Descriptor datagrams = open(SOCK_DGRAM, kOtherEcho);
  const Descriptor listener = listen_on(at(kInside, 8888), SOCK_STREAM, &sandbox.cgroup);
  const Descriptor caller = [] {
    const InNamespace there(bed().outside);
    return Descriptor(::socket(AF_INET, SOCK_STREAM, 0));
  }();
  ASSERT_EQ(connect_to(caller.get(), at(kInside, 8888)), 0);
  const Descriptor inbound(::accept(listener.get(), nullptr, nullptr));
  Process holder(
      {as_nobody() + Words{"bash", "-c", "exec 3<>/dev/tcp/10.99.0.2/7001; echo open >&3; cat <&3"},
       {},
       &sandbox.cgroup});
  holder.await_output("open");

  agent.update(sandbox.name(), {.policy = web_policy(echo_rule())});
  Catcher catcher;
  for (const Descriptor* cut : {&stream, &datagrams, &inbound}) write_all(cut->get(), kLoot);
  EXPECT_EQ(catcher.caught(), "");
  EXPECT_EQ(holder.wait().status, 1);
  write_all(kept.get(), kLoot);
  EXPECT_EQ(receive(kept.get()), kLoot);
  EXPECT_NE(catcher.caught(), "");
  await_record(agent.audit, {{"layer", "kernel"}, {"reason", "policy-changed"}, {"port", "7001"}});
}

TEST(Update, IsNeverSeenHalfMade) {
  const Agent agent;
  // Both allow the origin and deny the forbidden address, each through entries that the other lacks.
  const std::array policies{
      web_policy("{cidrs: [10.99.0.0/24], ports: [7000]}", "deny: [{cidrs: [10.99.0.3]}]"),
      web_policy("{cidrs: [10.99.0.2], ports: [7000, 7001]}")};
  const Enrolled sandbox = agent.add({.policy = policies[0], .secrets = {{"key", Secret(kWebKey)}}});
  const Descriptor socket = socket_in(sandbox.cgroup, SOCK_STREAM);
  std::atomic<int> rounds = 0;
  std::jthread client([&](const std::stop_token& stop) {
    for (const sockaddr nowhere{AF_UNSPEC}; !stop.stop_requested() && rounds < 20'000; ++rounds) {
      ASSERT_EQ(connect_to(socket.get(), at(kForbidden, kEcho)), EPERM);
      ASSERT_EQ(connect_to(socket.get(), at(kOrigin, kEcho)), 0);
      ASSERT_EQ(::connect(socket.get(), &nowhere, sizeof nowhere), 0);
    }
  });
  for (int change = 1; change <= 100; ++change) {
    agent.update(sandbox.name(), {.policy = policies[change % 2]});
    ASSERT_EQ(try_connect(sandbox.cgroup, at(kOrigin, kOtherEcho)), change % 2 == 1 ? 0 : EPERM);
  }
  EXPECT_GT(rounds, 0);
}

TEST(Update, ThatIsRefusedChangesNothing) {
  const Agent agent;
  const Enrolled sandbox = agent.add_web(kWebKey, echo_rule());
  const std::size_t entries = agent.entries_in("rules");
  for (const SandboxSettings& change :
       std::vector<SandboxSettings>{{.policy = "spec: ["},
                                    {.policy = policy_with("credentials: [{name: n, secret: other}]")},
                                    {.policy = policy_with(""), .limits = {{"names", 0}}},
                                    {.network_namespace = "/etc/passwd", .policy = policy_with("")},
                                    {.policy = policy_with(""), .upstream_authorities = "junk"}}) {
    EXPECT_NE(refusal_of([&] { agent.update(sandbox.name(), change); }), "");
  }
  EXPECT_EQ(agent.show(sandbox.name()).policy_digest, sandbox.status.policy_digest);
  EXPECT_EQ(agent.entries_in("rules"), entries);
  EXPECT_EQ(sandbox.key_seen(), kWebKey);
  EXPECT_EQ(try_connect(sandbox.cgroup, at(kOrigin, kEcho)), 0);
}

TEST(Update, KeepsAParameterUntilItIsSetAgain) {
  const Agent agent;
  const std::string policy =
      policy_with(R"(parameters: [{name: host, pattern: "[a-z.]+"}], egress: [{hosts: ["${host}"]}])");
  const Enrolled sandbox = agent.add({.policy = policy, .parameters = {{"host", "a.test"}}});
  agent.update(sandbox.name(), {.policy = policy});
  EXPECT_TRUE(look_up(sandbox.cgroup, "a.test").address);
  EXPECT_EQ(agent.cli({"sandbox", "update", sandbox.name(), "--set", "host=b.test"}).status, 0);
  EXPECT_FALSE(look_up(sandbox.cgroup, "a.test").address);
  EXPECT_TRUE(look_up(sandbox.cgroup, "b.test").address);
}

TEST(Update, TakesTenThousandRules) {
  const Agent agent;
  std::string rules;
  for (int rule = 0; rule < 5000; ++rule)
    rules += fmt::format("{{hosts: [h{0}.test]}}, {{cidrs: [10.7.{1}.{2}], ports: [7000]}},", rule,
                         rule / 256, rule % 256);
  const Enrolled sandbox = agent.add_web(kWebKey, rules + echo_rule());
  EXPECT_EQ(sandbox.key_seen(), kWebKey);
  EXPECT_TRUE(look_up(sandbox.cgroup, "h4999.test").address);
  EXPECT_EQ(try_connect(sandbox.cgroup, at(kOrigin, kEcho)), 0);
  EXPECT_EQ(try_connect(sandbox.cgroup, at(kForbidden, kEcho)), EPERM);
}

TEST(Update, WithNoFlagSucceedsAndSaysThatNothingWasAsked) {
  const Agent agent;
  const Enrolled sandbox = agent.add_web(kWebKey);
  const Result bare = agent.cli({"sandbox", "update", sandbox.name(), "--json"});
  EXPECT_EQ(bare.status, 0) << bare;
  EXPECT_THAT(bare.err, HasSubstr("nothing was asked to change"));
  EXPECT_EQ(flatten(bare.out)["name"], sandbox.name());
  for (const Words& flag : {Words{"--run-id", "second"}, Words{"--allow-addresses", "none"}}) {
    const Result asked = agent.cli(Words{"sandbox", "update", sandbox.name()} + flag);
    EXPECT_EQ(asked.status, 0) << asked;
    EXPECT_EQ(asked.err, "");
  }
}

}  // namespace
}  // namespace postern::test
