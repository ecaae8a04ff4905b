// The kernel and the matcher give the same verdict, for any policy and any address.
#include <gtest/gtest.h>

#include "common/host/network_namespace.hpp"
#include "common/policy/loader/loader.hpp"
#include "common/policy/requests/matcher.hpp"
#include "tests/support/address_policies.hpp"
#include "tests/support/agent.hpp"

namespace postern::test {
namespace {

TEST(Agreement, KernelAndMatcherAgreeOnEachVerdict) {
  // The namespace holds every address that is drawn, and has no other route.
  const std::vector<Cidr> held{Cidr::parse("10.0.0.0/8").value(), Cidr::parse("198.51.100.0/24").value(),
                               Cidr::parse("fd99::/64").value()};
  const Descriptor network = make_network_namespace();
  for (const Cidr& range : held) shell("ip route add local " + range.text() + " dev lo", network.get());
  const Agent agent;
  const Enrolled sandbox =
      agent.add({.network_namespace = fmt::format("/proc/{}/fd/{}", ::getpid(), network.get()),
                 .policy = policy_with("")});
  const Cgroup worker = agent.worker_cgroup(sandbox);
  const InNamespace there(network);
  std::map<std::pair<const Cgroup*, int>, std::array<Descriptor, 2>> sockets;
  for (const auto& key : {std::pair{&sandbox.cgroup, int{SOCK_STREAM}},
                          {&sandbox.cgroup, SOCK_DGRAM},
                          {&worker, SOCK_STREAM}}) {
    sockets[key] = {socket_in(*key.first, key.second | SOCK_NONBLOCK, AF_INET6),
                    socket_in(*key.first, key.second | SOCK_NONBLOCK)};
  }
  const auto kernel_allows = [&](const Cgroup& cgroup, int type, const Endpoint& target) {
    const int socket = sockets.at({&cgroup, type})[target.address.is_v4()].get();
    const int error = type == SOCK_STREAM ? connect_to(socket, target) : send_to(socket, target, "");
    const sockaddr nowhere{AF_UNSPEC};
    std::ignore = ::connect(socket, &nowhere, sizeof nowhere);
    return error != EPERM;
  };

  std::array<int, 2> seen{};
  EXPECT_TRUE(rc::check([&] {
    const AddressPolicy drawn = draw_address_policy(held);
    agent.update(sandbox.name(), {.policy = policy_with(drawn.spec)});
    const Matcher matcher(load_policy(policy_with(drawn.spec), "drawn", {}), {Cidr::parse(kOrigin).value()});
    for (const Endpoint& target : drawn.targets) {
      RC_LOG() << drawn.spec << " at " << target.text() << "\n";
      const Cidr address = Cidr::of(target.address);
      const bool tcp = matcher.judge_address(address, target.port, Transport::tcp).allowed();
      ++seen[tcp];
      RC_ASSERT(kernel_allows(sandbox.cgroup, SOCK_STREAM, target) == tcp);
      RC_ASSERT(kernel_allows(sandbox.cgroup, SOCK_DGRAM, target) ==
                matcher.judge_address(address, target.port, Transport::udp).allowed());
      RC_ASSERT(kernel_allows(worker, SOCK_STREAM, target) == any_rule_may_dial(matcher, target));
    }
  }));
  EXPECT_GT(seen[0], 5);
  EXPECT_GT(seen[1], 5);
}

}  // namespace
}  // namespace postern::test
