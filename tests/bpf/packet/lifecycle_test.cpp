// A held device through crashes, restarts, tampering, a move and its sandbox's removal.
#include <bpf/bpf.h>
#include <fcntl.h>
#include <gmock/gmock.h>
#include <net/if.h>

#include <csignal>
#include <future>

#include "tests/bpf/packet/pod.hpp"

namespace postern::test {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

constexpr std::uint16_t kServedPort = 8888;

std::string direct_policy(const std::string& more_rules = "") {
  return web_policy(echo_rule() + "," + more_rules, "ingress: [{ports: [8888]}]");
}

void expect_kernels_rules(const Pod& pod) {
  for (const Ip& ip : pod.ips) {
    EXPECT_EQ(pod.attempt(at(ip.forbidden, kEcho)), ECONNREFUSED);
    EXPECT_EQ(pod.attempt(at(ip.origin, kEcho), SOCK_DGRAM), ECONNREFUSED);
    EXPECT_TRUE(echoes(pod.connect(at(ip.origin, kEcho)).fd()));
    const Descriptor open = pod.listen(at(ip.pod, kServedPort));
    const Descriptor shut = pod.listen(at(ip.pod, kServedPort + 1));
    EXPECT_EQ(call_from(ip.origin, at(ip.pod, kServedPort)).second, 0);
    EXPECT_EQ(call_from(ip.origin, at(ip.pod, kServedPort + 1)).second, ECONNREFUSED);
  }
}

void expect_whole_policy(const Pod& pod) {
  expect_kernels_rules(pod);
  rig::Wire wire = pod.dial_api();
  EXPECT_EQ(Enrolled::key_seen(wire), kWebKey);
}

// Does a datagram of the guest's leave the pod? It does not matter to which MAC.
bool gets_out(const Pod& pod, const Ip& ip, std::uint16_t port = kEcho) {
  const Descriptor wire = pod.watch_wire();
  const std::string text = "from the guest";
  EXPECT_EQ(send_to(pod.socket(ip.family, SOCK_DGRAM).get(), at(ip.origin, port), text), 0);
  while (is_readable(wire.get(), 100)) {
    if (receive(wire.get()).ends_with(text)) return true;
  }
  return false;
}

std::string devices_of(const Pod& pod) {
  const InNamespace there(pod.network);
  return read_file("/proc/thread-self/net/dev");
}

// The agent shares the test's mount namespace.
std::string mounts_and_pins() {
  std::string found;
  const std::string mounts = read_file("/proc/self/mounts");
  for (const std::string_view line : split(mounts, "\n")) {
    if (line.starts_with("nsfs") && line.find(node_agent().state.native()) != line.npos) found += line;
  }
  for (const auto& entry : fs::recursive_directory_iterator(node_agent().state)) {
    if (entry.path().native().find("/devices/") != std::string::npos) found += entry.path();
  }
  return found;
}

// Takes off whatever holds the pod's frames on their way out: by tcx, or else as a filter.
void detach_from_way_out(const Pod& pod) {
  constexpr auto kTcxEgress = static_cast<bpf_attach_type>(47);
  const InNamespace there(pod.network);
  const int device = static_cast<int>(::if_nametoindex("eth0"));
  std::uint32_t id = 0;
  std::uint32_t count = 1;
  if (::bpf_prog_query(device, kTcxEgress, 0, nullptr, &id, &count) == 0) {
    check(::bpf_prog_detach2(Descriptor(::bpf_prog_get_fd_by_id(id)).get(), device, kTcxEgress), "detach");
  } else {
    shell("tc filter delete dev tap0 parent ffff: priority 1", pod.network.get());
  }
}

// One restart serves both pods, since it is slow under emulation.
TEST(Device, HoldsWithNobodyRunningAndKeepsStreamsThroughRestarts) {
  Agent& agent = node_agent();
  Pod served(kGvisor);
  Pod orphan(kKata);
  for (const Ip& ip : orphan.ips) EXPECT_EQ(orphan.attempt(at(ip.forbidden, kEcho)), 0);
  for (Pod* pod : {&served, &orphan}) pod->hold(direct_policy());
  rig::Wire inspected = start_stream(served.dial_api(), "api.test");
  rig::Wire passed = start_stream(served.dial_passed(), "pass.test");
  const rig::Wire direct = orphan.connect(at(kOrigin6, kEcho));
  const Address synthetic = orphan.look_up("api.test").address.value();

  agent.stop(SIGKILL);
  agent.worker_cgroup(orphan.sandbox).write("cgroup.kill", "1");
  await("the worker to die", [&] { return !agent.worker_cgroup(orphan.sandbox).populated(); });
  expect_whole_policy(served);
  expect_kernels_rules(orphan);
  EXPECT_EQ(orphan.attempt({synthetic, 443}), ECONNREFUSED);

  agent.start();
  orphan.await_record({{"reason", "worker-unavailable"}});
  EXPECT_EQ(agent.cli({"sandbox", "replace-worker", served.sandbox.name()}).status, 0);
  const SandboxStatus replaced = agent.show(served.sandbox.name());
  EXPECT_EQ(replaced.draining_pid, served.sandbox.status.worker_pid.value());
  EXPECT_TRUE(replaced.healthy) << testing::PrintToString(replaced.problems);
  for (const Pod* pod : {&served, &orphan}) expect_whole_policy(*pod);
  origins().end_streams();
  for (rig::Wire* stream : {&inspected, &passed})
    EXPECT_THAT(stream->read_through("0\r\n\r\n"), HasSubstr("end"));

  const pid_t worker = agent.show(orphan.sandbox.name()).worker_pid.value();
  ::kill(worker, SIGKILL);
  await("the worker to die again", [&] { return !is_alive(worker); });
  expect_whole_policy(orphan);
  EXPECT_TRUE(echoes(direct.fd()));
}

TEST(Device, AWorkerThatSpoiltItsStateGivesItsPortsToTheNext) {
  Agent& agent = node_agent();
  Pod pod(kGvisor);
  pod.hold(direct_policy());
  agent.stop(SIGKILL);
  write_all(open_file(agent.files_of(pod.sandbox) / "state", O_WRONLY).get(), "not a state file");

  agent.start();
  pod.await_record({{"action", "events-damaged"}});
  const SandboxStatus status = agent.show(pod.sandbox.name());
  EXPECT_THAT(status.problems, IsEmpty());
  EXPECT_NE(status.worker_pid.value(), pod.sandbox.status.worker_pid.value());
  expect_whole_policy(pod);
  EXPECT_THAT(records_in(agent.audit, pod.own({{"action", "trouble"}})), IsEmpty());
}

TEST(Device, GetsADetachedProgramBackAndSaysSo) {
  Pod pod(kKata);
  pod.hold(direct_policy());
  const Ip& ip = pod.ips.front();
  EXPECT_FALSE(gets_out(pod, ip));
  node_agent().process().signal(SIGSTOP);
  detach_from_way_out(pod);
  await("the gap to open", [&] { return gets_out(pod, ip); });
  node_agent().process().signal(SIGCONT);

  // Nobody asks: the agent finds it by itself.
  EXPECT_THAT(pod.await_record({{"action", "repair"}})["detail"], HasSubstr("from_sandbox"));
  EXPECT_FALSE(gets_out(pod, ip));
  EXPECT_FALSE(node_agent().show(pod.sandbox.name()).healthy);
  expect_whole_policy(pod);
  EXPECT_TRUE(node_agent().update(pod.sandbox.name(), {}).healthy);
}

TEST(Device, GoesOnDenyingAfterAMoveOrARemovalThatLeavesNothingElse) {
  Pod first(kKata);
  Pod second(kKata);
  const std::string policy = direct_policy(echo_rule(kOtherEcho, "udp"));
  const auto expect_released = [](const Pod& pod) {
    await("the veths to go", [&] { return devices_of(pod).find("postern") == std::string::npos; });
    for (const Ip& ip : pod.ips) EXPECT_FALSE(gets_out(pod, ip, kOtherEcho));
  };
  const auto expect_held = [](const Pod& pod) {
    expect_whole_policy(pod);
    EXPECT_THAT(devices_of(pod), HasSubstr("postern"));
    for (const Ip& ip : pod.ips) await("an allowed datagram", [&] { return gets_out(pod, ip, kOtherEcho); });
  };
  first.hold(policy);
  expect_held(first);

  // A check comes while the move waits for the old worker.
  const pid_t worker = first.sandbox.status.worker_pid.value();
  ASSERT_EQ(::kill(worker, SIGSTOP), 0);
  auto move = std::async(std::launch::async, [&] {
    return node_agent().update(first.sandbox.name(),
                               {.network_namespace = second.settings("").network_namespace});
  });
  await("the move to begin", [&] { return devices_of(second).find("postern") != std::string::npos; });
  node_agent().show(first.sandbox.name());
  ::kill(worker, SIGCONT);
  second.sandbox.status = move.get();
  expect_held(second);
  expect_released(first);

  EXPECT_THAT(mounts_and_pins(), AllOf(HasSubstr("nsfs"), HasSubstr("bpf/devices")));
  EXPECT_EQ(node_agent().remove(first.sandbox.name()).phase, Phase::gone);
  EXPECT_THAT(mounts_and_pins(), IsEmpty());
  expect_released(second);
}

TEST(Device, RefusesWhatItCannotHoldByName) {
  Pod pod(kKata);
  const auto refusal = [&](const std::function<void(SandboxSettings&)>& change) {
    SandboxSettings settings = pod.settings(web_policy());
    change(settings);
    return refusal_of([&] { node_agent().add(pod.sandbox.cgroup, settings); });
  };
  const auto rule = [](const char* fields) {
    return direct_policy(fmt::format("{{name: local, hosts: [echo.test], {}}}", fields));
  };
  EXPECT_THAT(refusal([](auto& settings) { settings.resolvers = {at("127.0.0.53", 53)}; }),
              HasSubstr("resolver"));
  EXPECT_THAT(refusal([](auto& settings) { settings.stack = Stack::gvisor; }), HasSubstr("sentry"));
  EXPECT_THAT(refusal([&](auto& settings) { settings.policy = rule("allowAddresses: [127.0.0.1]"); }),
              AllOf(HasSubstr("\"local\""), HasSubstr("loopback")));
  // A runtime would wire this one too, though it has only a link-local address.
  shell("ip link add net1 up type veth peer name net2", pod.network.get());
  EXPECT_THAT(refusal([](auto&) {}), HasSubstr("net1 among them"));
  shell("ip link delete net1", pod.network.get());
  EXPECT_THAT(devices_of(pod), Not(HasSubstr("postern")));

  pod.hold(direct_policy());
  for (const char* fields :
       {"allowAddresses: ['::1']", "upstream: 'http://localhost:8080', allowAddresses: [127.0.0.0/8]"})
    EXPECT_THAT(refusal_of([&] { pod.update(rule(fields)); }),
                AllOf(HasSubstr("\"local\""), HasSubstr("loopback")));
  // One that would also take rules away is refused in the same way, and closes nothing.
  EXPECT_THAT(
      refusal_of([&] { pod.update(policy_with("egress: [{hosts: [a.test], allowAddresses: ['::1']}]")); }),
      HasSubstr("loopback"));
  expect_whole_policy(pod);
}

// The CNI ptp takes the subnet's route away, and its routes name a source. Here the origins lie in the
// subnet.
TEST(Device, CopiesNoRouteThatTheCniRemoved) {
  Pod pod(kKata);
  const std::string address = pod.ips.at(1).pod;
  for (const std::string& command :
       {fmt::format("address delete {}/64 dev eth0", address),
        fmt::format("address add {}/8 dev eth0 nodad", address),
        std::string("route delete fd00::/8 dev eth0"),
        fmt::format("route replace default via fe80::1 dev eth0 src {}", address)})
    shell("ip -6 " + command, pod.network.get());
  pod.hold(direct_policy());
  EXPECT_EQ(pod.attempt(at(kOrigin6, kEcho)), 0);
}

}  // namespace
}  // namespace postern::test
