// The cgroup, and nothing else, selects a policy.
#include <gmock/gmock.h>

#include <csignal>
#include <thread>

#include "tests/support/agent.hpp"

namespace postern::test {
namespace {

using testing::HasSubstr;
using testing::Not;

Result curl_in(const Cgroup& cgroup, const Enrolled& trusting, const std::string& url) {
  const std::string address = look_up(cgroup, "api.test").address.value().text();
  return execute({as_nobody() + Words{"curl", "-sS", "--cacert", bed().write(trusting.authority()),
                                      "--resolve", "api.test:443:" + address, url},
                  {},
                  &cgroup});
}

TEST(Identity, TwoSandboxesWithOneAddressAndOneUserGetOnlyTheirOwn) {
  const Agent agent;
  const Enrolled a = agent.add_web("secret-key-of-a", echo_rule(kEcho) + ", {hosts: [only-a.test]}");
  const Enrolled b = agent.add_web("secret-key-of-b", echo_rule(kOtherEcho));

  EXPECT_EQ(curl_in(a.cgroup, a, "https://api.test/from-a").status, 0);
  EXPECT_EQ(curl_in(b.cgroup, b, "https://api.test/from-b").status, 0);
  EXPECT_THAT(origins().requests("/from-a"),
              testing::ElementsAre(AllOf(HasSubstr("secret-key-of-a"), Not(HasSubstr("secret-key-of-b")))));
  EXPECT_THAT(origins().requests("/from-b"),
              testing::ElementsAre(AllOf(HasSubstr("secret-key-of-b"), Not(HasSubstr("secret-key-of-a")))));
  // One sandbox's CA is no good for the other.
  EXPECT_EQ(curl_in(a.cgroup, b, "https://api.test/").status, 60);

  EXPECT_EQ(try_connect(a.cgroup, at(kOrigin, kEcho)), 0);
  EXPECT_EQ(try_connect(b.cgroup, at(kOrigin, kEcho)), EPERM);
  EXPECT_EQ(try_connect(b.cgroup, at(kOrigin, kOtherEcho)), 0);
  EXPECT_EQ(try_connect(a.cgroup, at(kOrigin, kOtherEcho)), EPERM);
  EXPECT_TRUE(look_up(a.cgroup, "only-a.test").address);
  EXPECT_EQ(look_up(b.cgroup, "only-a.test").code, rig::Rcode::no_such_name);
}

TEST(Identity, NoConnectionIsTakenForAnothersUnderLoad) {
  const Agent agent;
  const std::array sandboxes{agent.add_web("numbered-key-0"), agent.add_web("numbered-key-1")};
  std::vector<std::jthread> clients;
  clients.reserve(4);
  for (int client = 0; client < 4; ++client) {
    clients.emplace_back([&, which = client % 2] {
      for (int round = 0; round < 15; ++round)
        EXPECT_EQ(sandboxes[which].key_seen(), fmt::format("numbered-key-{}", which));
    });
  }
}

TEST(Identity, AProcessInNeitherGetsNothingFromAWorker) {
  const Agent agent;
  for (const Enrolled& sandbox : {agent.add_web("secret-key-of-a"), agent.add_web("secret-key-of-b")}) {
    rig::Wire outsider(socket_in(*bed().tools, SOCK_STREAM));
    connect_to(outsider.fd(), agent.listener_of(sandbox, SOCK_STREAM));
    write_all(outsider.fd(), rig::client_hello("api.test"));
    outsider.await_end();
    EXPECT_EQ(outsider.rest(), "");
    await_record(agent.audit, {{"sandbox.name", sandbox.name()}, {"reason", "foreign-connection"}});

    const Descriptor asker = socket_in(*bed().tools, SOCK_DGRAM);
    ASSERT_EQ(send_to(asker.get(), agent.listener_of(sandbox, SOCK_DGRAM), rig::dns_query("pass.test")), 0);
    // The worker answers in order, so the outsider's answer would have come before this one.
    EXPECT_TRUE(look_up(sandbox.cgroup, "api.test").address);
    EXPECT_FALSE(is_readable(asker.get()));
    EXPECT_EQ(agent.show(sandbox.name()).counters["names"], 1);
  }
}

TEST(Identity, AChildCgroupIsItsParentsSandbox) {
  const Agent agent;
  const Enrolled parent = agent.add_web("key-of-the-parent");
  const Enrolled below{Cgroup::make(Cgroup::make(parent.cgroup.path() / "child").path() / "grandchild"),
                       parent.status};
  EXPECT_EQ(below.key_seen(), "key-of-the-parent");
  EXPECT_EQ(try_connect(below.cgroup, at(kForbidden, kEcho)), EPERM);
  EXPECT_EQ(try_connect(*bed().tools, at(kForbidden, kEcho)), 0);
  await_record(agent.audit, {{"sandbox.id", std::to_string(parent.cgroup.id())}, {"address", kForbidden}});
}

TEST(Identity, AConnectionKeepsItsIdentityAfterItsClientHasClosed) {
  const Agent agent;
  const Enrolled sandbox = agent.add_web(kWebKey, "{hosts: [echo.test], ports: [7000], protocol: tcp}");
  const Address address = look_up(sandbox.cgroup, "echo.test").address.value();
  ::kill(*sandbox.status.worker_pid, SIGSTOP);
  EXPECT_EQ(try_connect(sandbox.cgroup, {address, kEcho}), 0);
  ::kill(*sandbox.status.worker_pid, SIGCONT);
  await_record(agent.audit, {{"layer", "tcp"}, {"verdict", "allow"}, {"host", "echo.test"}});
}

}  // namespace
}  // namespace postern::test
