// What needs the memory controller, and bpf among the LSMs.
#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <sys/mman.h>

#include <csignal>

#include "common/host/process.hpp"
#include "tests/support/agent.hpp"

namespace postern::test {
namespace {

TEST(Guest, TheFamilyGuardRefusesAndRecordsOtherFamilies) {
  const Agent agent;
  ASSERT_TRUE(agent.status().family_guard) << "boot with bpf in lsm=";
  const Enrolled sandbox = agent.add_web(kWebKey);
  const auto error_from = [](const Cgroup& cgroup, int family, int type) {
    return run_in_cgroup(cgroup, [&] { return Descriptor(::socket(family, type, 0)) ? 0 : errno; });
  };
  for (const int family : {AF_PACKET, AF_XDP}) {
    EXPECT_EQ(error_from(sandbox.cgroup, family, SOCK_RAW), EPERM);
    EXPECT_EQ(error_from(*bed().tools, family, SOCK_RAW), 0);
  }
  for (const int family : {AF_UNIX, AF_NETLINK, AF_INET, AF_INET6})
    EXPECT_EQ(error_from(sandbox.cgroup, family, SOCK_DGRAM), 0);
  await_record(agent.audit, {{"reason", "socket-type"}, {"detail", "family 17, type 3, protocol 0"}});
}

#if defined(__x86_64__)
TEST(Guest, TheFamilyGuardRefusesAMulticastJoinByA32BitCall) {
  const Agent agent;
  const Enrolled sandbox = agent.add_web(kWebKey);
  const auto join = [] {
    constexpr long kSetsockopt32 = 366;
    auto* request = new (::mmap(nullptr, sizeof(ip_mreqn), PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0))
        ip_mreqn{.imr_multiaddr = {::inet_addr("239.1.2.3")}, .imr_ifindex = 1};
    const Descriptor socket(::socket(AF_INET, SOCK_DGRAM, 0));
    int result = 0;
    asm volatile("int $0x80"
                 : "=a"(result)
                 : "a"(kSetsockopt32), "b"(socket.get()), "c"(IPPROTO_IP), "d"(IP_ADD_MEMBERSHIP),
                   "S"(request), "D"(sizeof *request)
                 : "memory", "r8", "r9", "r10", "r11");
    return -result;
  };
  EXPECT_EQ(run_in_cgroup(sandbox.cgroup, join), EPERM);
  EXPECT_EQ(run_in_cgroup(*bed().tools, join), 0);
}
#endif

TEST(Guest, TheFamilyGuardIsUpgradedInItsLink) {
  Agent agent;
  const Enrolled sandbox = agent.add_web(kWebKey);
  agent.stop(SIGTERM);
  agent.start();
  EXPECT_TRUE(agent.show(sandbox.name()).healthy);
  EXPECT_EQ(run_in_cgroup(sandbox.cgroup, [] { return ::socket(AF_PACKET, SOCK_RAW, 0); }), -1);
}

TEST(Guest, AWorkerOverItsMemoryIsKilledAndItsNeighbourIsNot) {
  const Agent agent;
  ASSERT_TRUE(agent.status().memory_controller) << "enable the memory controller for this cgroup";
  const Enrolled neighbour = agent.add_web("the-secret-neighbours");
  const Enrolled sandbox = agent.add({.policy = web_policy(),
                                      .secrets = {{"key", Secret("the-secret-own")}},
                                      .limits = {{"memoryMiB", 32}}});
  const Cgroup worker = agent.worker_cgroup(sandbox);
  EXPECT_EQ(worker.read("memory.max"), "33554432\n");

  // A worker that has been taken over uses memory as it likes; this stands in for it.
  const Words hog{"dd", "if=/dev/zero", "of=/dev/null", "bs=64M", "count=1"};
  const Cgroup lane = Cgroup::open(worker.path() / "lane0");
  EXPECT_EQ(execute({hog, {}, &lane}).status, -SIGKILL);
  EXPECT_EQ(execute({hog}).status, 0);
  await("the worker to be killed with it", [&] { return agent.show(sandbox.name()).worker_restarts > 0; });
  EXPECT_EQ(sandbox.key_seen(), "the-secret-own");
  EXPECT_EQ(agent.show(neighbour.name()).worker_pid, neighbour.status.worker_pid);
  EXPECT_EQ(neighbour.key_seen(), "the-secret-neighbours");
}

}  // namespace
}  // namespace postern::test
