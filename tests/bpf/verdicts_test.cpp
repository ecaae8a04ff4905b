// Deny, steer and direct, the floor, ingress and loopback, on the real kernel.
#include <gmock/gmock.h>

#include <csignal>

#include "common/host/network_namespace.hpp"
#include "tests/support/agent.hpp"
#include "tests/support/catcher.hpp"
#include "tests/support/foreign_program.hpp"

namespace postern::test {
namespace {

using testing::HasSubstr;

Endpoint peer_of(int socket) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  ::getpeername(socket, reinterpret_cast<sockaddr*>(&address), &size);
  return Endpoint::from_sockaddr(address).value();
}

struct Family {
  const char* inside;
  const char* origin;
  const char* forbidden;
  const char* loopback;
  int family;
};

void PrintTo(const Family& family, std::ostream* out) {
  *out << family.origin;
}

class Verdicts : public testing::TestWithParam<Family> {
 protected:
  static Agent& agent() {
    static Agent* shared = new Agent;
    return *shared;
  }
  const Family& ip = GetParam();
};

INSTANTIATE_TEST_SUITE_P(BothVersions, Verdicts,
                         testing::Values(Family{kInside, kOrigin, kForbidden, "127.0.0.1", AF_INET},
                                         Family{kInside6, kOrigin6, kForbidden6, "::1", AF_INET6}));

TEST_P(Verdicts, DeniedAddressFailsAtOnceAndLeaksNothing) {
  const Enrolled sandbox = agent().add_web(kWebKey, echo_rule());
  Catcher catcher;
  for (const Endpoint& target : {at(ip.forbidden, kEcho), at(ip.origin, kOtherEcho)}) {
    // A socket that does not block can only fail this way if no packet was tried.
    EXPECT_EQ(connect_to(socket_in(sandbox.cgroup, SOCK_STREAM | SOCK_NONBLOCK, ip.family).get(), target),
              EPERM);
    EXPECT_EQ(send_to(socket_in(sandbox.cgroup, SOCK_DGRAM, ip.family).get(), target, "x"), EPERM);
  }
  EXPECT_EQ(catcher.caught(), "");
  EXPECT_EQ(try_connect(*bed().tools, at(ip.forbidden, kEcho)), 0);
  EXPECT_THAT(catcher.caught(), HasSubstr(ip.forbidden));

  Fields record = await_record(
      agent().audit, {{"sandbox.name", sandbox.name()}, {"address", ip.forbidden}, {"action", "connect"}});
  EXPECT_EQ(record["layer"], "kernel");
  EXPECT_EQ(record["verdict"], "deny");
  EXPECT_EQ(record["reason"], "address-not-allowed");
  EXPECT_THAT(record["hint"], HasSubstr("cidrs"));
  EXPECT_EQ(record["sandbox.id"], std::to_string(sandbox.cgroup.id()));
  EXPECT_EQ(record["port"], "7000");
  EXPECT_EQ(record["pid"], std::to_string(::getpid()));
  EXPECT_EQ(record["comm"], "kernel_tests");
}

TEST_P(Verdicts, AddressRulesNeedNoWorker) {
  const Enrolled sandbox = agent().add_web(kWebKey, echo_rule() + "," + echo_rule(kOtherEcho, "udp"));
  for (const auto& [type, port] : {std::pair{SOCK_STREAM, kEcho}, {SOCK_DGRAM, kOtherEcho}}) {
    const Descriptor socket = socket_in(sandbox.cgroup, type, ip.family);
    ASSERT_EQ(connect_to(socket.get(), at(ip.origin, port)), 0);
    EXPECT_TRUE(echoes(socket.get()));
  }
  EXPECT_EQ(agent().show(sandbox.name()).counters["connections"], 0);
  await_record(agent().audit,
               {{"sandbox.name", sandbox.name()}, {"verdict", "allow"}, {"rule", "egress[2]"}});
  await_record(agent().audit, {{"sandbox.name", sandbox.name()}, {"verdict", "allow"}, {"detail", "udp"}});
}

TEST_P(Verdicts, DenyWinsOverAWiderRule) {
  const Enrolled sandbox =
      agent().add_web(kWebKey, R"({cidrs: [10.99.0.0/24, "fd99::/64"], ports: [7000]})",
                      fmt::format(R"(deny: [{{name: no, cidrs: ["{}"]}}])", ip.forbidden));
  EXPECT_EQ(try_connect(sandbox.cgroup, at(ip.origin, kEcho)), 0);
  EXPECT_EQ(try_connect(sandbox.cgroup, at(ip.forbidden, kEcho)), EPERM);
  await_record(agent().audit,
               {{"sandbox.name", sandbox.name()}, {"reason", "denied-by-rule"}, {"rule", "no"}});
}

TEST_P(Verdicts, ConnectingUdpIsNoDenialUntilItSends) {
  const Enrolled sandbox = agent().add_web(kWebKey);
  const Descriptor socket = socket_in(sandbox.cgroup, SOCK_DGRAM, ip.family);
  EXPECT_EQ(connect_to(socket.get(), at(ip.forbidden, kEcho)), 0);
  EXPECT_EQ(agent().show(sandbox.name()).counters["kernelDenials"], 0);
  EXPECT_EQ(::send(socket.get(), "x", 1, 0) < 0 ? errno : 0, EPERM);
  await_record(agent().audit,
               {{"sandbox.name", sandbox.name()}, {"action", "send"}, {"address", ip.forbidden}});
}

TEST_P(Verdicts, SteeringCannotBeSeen) {
  const Enrolled sandbox = agent().add_web(kWebKey);
  const Endpoint server = at(ip.forbidden, 53);
  const Descriptor datagrams = socket_in(sandbox.cgroup, SOCK_DGRAM, ip.family);
  ASSERT_EQ(send_to(datagrams.get(), server, rig::dns_query("api.test")), 0);
  Endpoint sender;
  const Address synthetic = rig::read_dns_reply(receive(datagrams.get(), &sender)).address.value();
  EXPECT_EQ(sender, server);
  EXPECT_TRUE(SyntheticRanges().v4.contains(synthetic));

  rig::Wire stream(socket_in(sandbox.cgroup, SOCK_STREAM, ip.family));
  stream.connect(server);
  EXPECT_EQ(peer_of(stream.fd()), server);
  const std::string query = rig::dns_query("api.test");
  stream.send(rig::two_bytes(query.size()) + query);
  EXPECT_EQ(rig::read_dns_reply(stream.read(static_cast<std::uint8_t>(stream.read(2)[1]))).address,
            synthetic);

  EXPECT_EQ(peer_of(sandbox.dial_api().fd()), (Endpoint{synthetic, 443}));
  EXPECT_EQ(try_connect(sandbox.cgroup, {synthetic, 22}), EPERM);
  await_record(agent().audit,
               {{"sandbox.name", sandbox.name()}, {"reason", "port-not-allowed"}, {"host", "api.test"}});
}

TEST_P(Verdicts, IngressAdmitsItsPortsAndCallersAlone) {
  const Enrolled sandbox = agent().add(
      {.policy = policy_with(fmt::format(R"(ingress: [{{ports: [8888], cidrs: ["{}"]}}])", ip.origin))});
  const Descriptor open = listen_on(at(ip.inside, 8888), SOCK_STREAM, &sandbox.cgroup);
  const Descriptor shut = listen_on(at(ip.inside, 8889), SOCK_STREAM, &sandbox.cgroup);
  const auto call = [&](const char* from, std::uint16_t port) {
    const InNamespace there(bed().outside);
    Descriptor socket(::socket(ip.family, SOCK_STREAM | SOCK_NONBLOCK, 0));
    bind_to(socket.get(), at(from, 0));
    connect_to(socket.get(), at(ip.inside, port));
    return socket;
  };
  const Descriptor wrong_caller = call(ip.forbidden, 8888);
  const Descriptor wrong_port = call(ip.origin, 8889);
  await_record(agent().audit,
               {{"sandbox.name", sandbox.name()}, {"reason", "inbound-not-allowed"}, {"port", "8888"}});
  await_record(agent().audit,
               {{"sandbox.name", sandbox.name()}, {"reason", "inbound-not-allowed"}, {"port", "8889"}});
  EXPECT_FALSE(is_readable(open.get()) || is_readable(shut.get()));

  // As a kubelet's probe of a sandbox that may dial nothing.
  const Descriptor probe = call(ip.origin, 8888);
  rig::await_readable(open.get());
  const Descriptor accepted(::accept(open.get(), nullptr, nullptr));
  ASSERT_EQ(::send(accepted.get(), "ready", 5, 0), 5);
  EXPECT_EQ(receive(probe.get()), "ready");
}

TEST_P(Verdicts, LoopbackIsOpenWithinTheSandboxAlone) {
  const Enrolled sandbox = agent().add({.policy = policy_with("")});
  for (const int type : {SOCK_STREAM, SOCK_DGRAM}) {
    const Descriptor own = listen_on(at(ip.loopback, 0), type, &sandbox.cgroup);
    const Descriptor client = socket_in(sandbox.cgroup, type, ip.family);
    ASSERT_EQ(connect_to(client.get(), rig::endpoint_of(own.get())), 0);
    ASSERT_EQ(::send(client.get(), "hi", 2, 0), 2);
    const Descriptor accepted(type == SOCK_STREAM ? ::accept(own.get(), nullptr, nullptr) : ::dup(own.get()));
    EXPECT_EQ(receive(accepted.get()), "hi");

    const Descriptor outsider = socket_in(*bed().tools, type | SOCK_NONBLOCK, ip.family);
    connect_to(outsider.get(), rig::endpoint_of(own.get()));
    ::send(outsider.get(), "hi", 2, MSG_NOSIGNAL);
    await_record(agent().audit, {{"sandbox.name", sandbox.name()},
                                 {"action", "accept"},
                                 {"verdict", "deny"},
                                 {"detail", type == SOCK_STREAM ? "tcp" : "udp"}});
    EXPECT_FALSE(is_readable(own.get()));
  }
  EXPECT_EQ(try_connect(sandbox.cgroup, at(ip.loopback, 1)), ECONNREFUSED);

  const Descriptor strangers = listen_on(at(ip.loopback, 0));
  const Endpoint stranger = rig::endpoint_of(strangers.get());
  EXPECT_EQ(try_connect(sandbox.cgroup, stranger), EPERM);
  const auto allow = [&](std::string_view range) {
    agent().update(
        sandbox.name(),
        {.policy = policy_with(fmt::format("egress: [{{cidrs: [{}], ports: [{}]}}]", range, stranger.port))});
    return try_connect(sandbox.cgroup, stranger);
  };
  EXPECT_EQ(allow(R"(0.0.0.0/0, "::/0")"), EPERM);
  EXPECT_EQ(allow(R"(127.0.0.1, "::1")"), 0);
}

TEST(Kernel, AnIpv6OnlySandboxGetsAnIpv6SyntheticAddress) {
  const Agent agent;
  const Enrolled sandbox =
      agent.add({.policy = web_policy(), .secrets = {{"key", Secret("the-secret-six")}}, .ipv6_only = true});
  const Descriptor socket = socket_in(sandbox.cgroup, SOCK_DGRAM, AF_INET6);
  ASSERT_EQ(send_to(socket.get(), at(kForbidden6, 53), rig::dns_query("api.test", rig::kAaaa)), 0);
  rig::Wire wire(socket_in(sandbox.cgroup, SOCK_STREAM, AF_INET6));
  wire.connect({rig::read_dns_reply(receive(socket.get())).address.value(), 443});
  wire.connect_tls("api.test", sandbox.authority());
  EXPECT_EQ(Enrolled::key_seen(wire), "the-secret-six");
}

TEST(Kernel, TheWorkersEndOfAConnectionUsesReno) {
  const Agent agent;
  const Enrolled sandbox = agent.add_web(kWebKey);
  const rig::Wire open = sandbox.dial_api();
  const std::uint16_t port = agent.listener_of(sandbox, SOCK_STREAM).port;
  EXPECT_THAT(shell(fmt::format("ss -tni state established sport = :{}", port)), testing::HasSubstr("reno"));
}

TEST(Kernel, PinnedLinksEnforceWithNobodyRunning) {
  Agent agent;
  const Enrolled sandbox = agent.add_web(kWebKey, echo_rule());
  const Endpoint listener = agent.listener_of(sandbox, SOCK_STREAM);
  agent.stop(SIGKILL);
  Cgroup::destroy(agent.worker_cgroup(sandbox).path() / "lane0");

  EXPECT_EQ(try_connect(sandbox.cgroup, at(kForbidden, kEcho)), EPERM);
  EXPECT_EQ(try_connect(sandbox.cgroup, at(kOrigin, kEcho)), 0);
  EXPECT_EQ(bind_to(socket_in(sandbox.cgroup, SOCK_STREAM).get(), listener), EPERM);
  EXPECT_EQ(bind_to(socket_in(*bed().tools, SOCK_STREAM).get(), listener), 0);
  // The maps carry their types.
  EXPECT_THAT(shell("bpftool map dump pinned " + (agent.state / "bpf/maps/rules").native()),
              HasSubstr("\"port\": 7000"));
}

TEST(Kernel, WorksBesideAnotherProductsProgram) {
  const Agent agent;
  const Cgroup parent = bed().make_cgroup();
  attach_foreign_program(parent, kOtherEcho, true);
  Enrolled sandbox{Cgroup::make(parent.path() / "child")};
  sandbox.status = agent.add(sandbox.cgroup, {.policy = web_policy(echo_rule() + "," + echo_rule(kOtherEcho)),
                                              .secrets = {{"key", Secret(kWebKey)}}});
  EXPECT_EQ(sandbox.key_seen(), kWebKey);
  EXPECT_EQ(try_connect(sandbox.cgroup, at(kOrigin, kEcho)), 0);
  EXPECT_EQ(try_connect(sandbox.cgroup, at(kForbidden, kEcho)), EPERM);
  EXPECT_EQ(try_connect(sandbox.cgroup, at(kOrigin, kOtherEcho)), EPERM);
  EXPECT_EQ(try_connect(parent, at(kForbidden, kEcho)), 0);
}

TEST(Kernel, ALookupWaitsForALateWorker) {
  const Agent agent;
  const Descriptor network = make_network_namespace();
  const Enrolled sandbox = agent.add(
      {.policy = web_policy(), .secrets = {{"key", Secret("the-secret-late")}}, .await_namespace = true});
  EXPECT_FALSE(sandbox.status.worker_pid);
  const InNamespace there(network);
  const Descriptor datagrams = socket_in(sandbox.cgroup, SOCK_DGRAM);
  const int on = 1;
  ::setsockopt(datagrams.get(), IPPROTO_IP, IP_RECVERR, &on, sizeof on);
  ASSERT_EQ(connect_to(datagrams.get(), at(kForbidden, 53)), 0);
  const std::string query = rig::dns_query("api.test");
  EXPECT_TRUE(write_all(datagrams.get(), query));
  const Descriptor stream = socket_in(sandbox.cgroup, SOCK_STREAM | SOCK_NONBLOCK);
  EXPECT_EQ(connect_to(stream.get(), at(kForbidden, 53)), EINPROGRESS);
  // A SYN that is lost to congestion is given up on after 6 s.
  EXPECT_FALSE(is_readable(stream.get(), 7000) || is_readable(datagrams.get()));
  EXPECT_EQ(try_connect(sandbox.cgroup, at(kForbidden, kEcho)), EPERM);

  agent.update(sandbox.name(),
               {.network_namespace = fmt::format("/proc/{}/fd/{}", ::getpid(), network.get())});
  EXPECT_TRUE(write_all(datagrams.get(), query));
  EXPECT_TRUE(rig::read_dns_reply(receive(datagrams.get())).address);
  await("the SYN to be sent again",
        [&] { return write_all(stream.get(), rig::two_bytes(query.size()) + query); });
  EXPECT_THAT(receive(stream.get()), HasSubstr("api"));
  EXPECT_EQ(sandbox.key_seen(), "the-secret-late");
}

}  // namespace
}  // namespace postern::test
