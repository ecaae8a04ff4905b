// A new agent takes over with no gap, refuses what it cannot read, and fixes what was tampered with.
#include <bpf/bpf.h>
#include <gmock/gmock.h>

#include <csignal>
#include <thread>

#include "bpf/layout.h"
#include "tests/support/agent.hpp"

namespace postern::test {
namespace {

using testing::HasSubstr;

bpf_link_info link_at(const fs::path& pin) {
  const Descriptor link(check(::bpf_obj_get(pin.c_str()), "open {}", pin.native()));
  bpf_link_info info{};
  std::uint32_t size = sizeof info;
  check(::bpf_obj_get_info_by_fd(link.get(), &info, &size), "read a link");
  return info;
}

fs::path install_copy() {
  const fs::path folder = bed().make_folder();
  for (const char* name :
       {"postern", "postern-compiler", "postern-core", "postern-front", "postern-manager", "postern-proxy"})
    fs::copy(bed().build / "bin" / name, folder / name);
  return folder / "postern";
}

fs::path program_of(pid_t pid) {
  return fs::read_symlink(fmt::format("/proc/{}/exe", pid)).parent_path();
}

TEST(Upgrade, SwapsEachProgramInItsLinkWithNoGap) {
  Agent agent;
  const Enrolled sandbox = agent.add_web(kWebKey, echo_rule(kEcho, "udp"));
  std::map<std::string, bpf_link_info> before;
  for (const std::string& name : list_directory(agent.links_of(sandbox)))
    before[name] = link_at(agent.links_of(sandbox) / name);
  ASSERT_GE(before.size(), 23);

  std::atomic<long> tries = 0;
  std::jthread prober([&, stream = socket_in(sandbox.cgroup, SOCK_STREAM),
                       datagrams = socket_in(sandbox.cgroup, SOCK_DGRAM),
                       allowed = socket_in(sandbox.cgroup, SOCK_DGRAM)](const std::stop_token& stop) {
    connect_to(datagrams.get(), at(kForbidden, kEcho));
    for (; !stop.stop_requested() && tries < 5'000'000; ++tries) {
      ASSERT_EQ(connect_to(stream.get(), at(kForbidden, kEcho)), EPERM);
      ASSERT_FALSE(write_all(datagrams.get(), "x"));
      ASSERT_EQ(send_to(allowed.get(), at(kOrigin, kEcho), ""), 0);
    }
  });
  for (int upgrade = 0; upgrade < 3; ++upgrade) {
    agent.stop(SIGTERM);
    agent.program = install_copy();
    agent.start();
  }
  EXPECT_GT(tries, 0);
  for (const auto& [name, old] : before) {
    const bpf_link_info now = link_at(agent.links_of(sandbox) / name);
    EXPECT_EQ(now.id, old.id) << name;
    EXPECT_NE(now.prog_id, old.prog_id) << name;
  }
  EXPECT_TRUE(agent.status().healthy);
}

TEST(Upgrade, AnOldWorkerServesUntilItIsReplacedAndThenFinishesItsStreams) {
  Agent agent;
  const Enrolled sandbox = agent.add_web(kWebKey);
  const pid_t old = *sandbox.status.worker_pid;
  rig::Wire inspected = start_stream(sandbox.dial_api(), "api.test");
  rig::Wire passed = start_stream(sandbox.dial_passed(), "pass.test");
  agent.stop(SIGTERM);
  agent.program = install_copy();
  agent.start();
  EXPECT_EQ(agent.show(sandbox.name()).worker_pid, old);

  EXPECT_EQ(agent.cli({"sandbox", "replace-worker", "--all"}).status, 0);
  const SandboxStatus replaced = agent.show(sandbox.name());
  EXPECT_EQ(replaced.draining_pid, old);
  EXPECT_EQ(program_of(replaced.worker_pid.value()), agent.program.parent_path());
  EXPECT_EQ(sandbox.key_seen(), kWebKey);
  EXPECT_THAT(agent.cli({"sandbox", "replace-worker", sandbox.name()}).err, HasSubstr("still finishing"));

  // It survives another agent, and is still bound by updates.
  agent.stop(SIGKILL);
  agent.start();
  agent.update(sandbox.name(), {.policy = web_policy("", "deny: [{hosts: [pass.test]}]")});
  EXPECT_NE(passed.await_end(), rig::Ending::clean);
  origins().end_streams();
  EXPECT_THAT(inspected.read_through("0\r\n\r\n"), HasSubstr("end"));
  await("the old worker to leave", [&] { return !is_alive(old); });
  await_record(agent.audit, {{"path", "/stream"}, {"status", "200"}});
  EXPECT_EQ(agent.show(sandbox.name()).worker_pid, replaced.worker_pid);
}

TEST(Upgrade, AnAgentRecordsWhatHasHappenedBeforeItStops) {
  Agent agent;
  rig::Wire wire = agent.add_web(kWebKey).dial_api();
  // Once the worker has answered the last, it has written the events of the others.
  for (int sent = 0; sent <= 20; ++sent) ASSERT_EQ(get(wire, "api.test").status(), 200);
  agent.stop(SIGTERM);
  EXPECT_GE(records_in(agent.audit, {{"layer", "http"}, {"status", "200"}}).size(), 20);
}

TEST(Upgrade, RefusesVersionsThatItCannotReadAndChangesNothing) {
  Agent agent;
  const Enrolled sandbox = agent.add_web(kWebKey);
  agent.stop(SIGTERM);
  const std::uint32_t program = link_at(agent.links_of(sandbox) / "connect4").prog_id;
  const auto expect_refusal = [&](const std::string& cause) {
    const Result result = execute(agent.command());
    EXPECT_EQ(result.status, 1);
    EXPECT_THAT(result.err, AllOf(HasSubstr(cause), HasSubstr("Enforcement is unchanged")));
    EXPECT_EQ(link_at(agent.links_of(sandbox) / "connect4").prog_id, program);
    EXPECT_EQ(try_connect(sandbox.cgroup, at(kForbidden, kEcho)), EPERM);
    EXPECT_EQ(sandbox.key_seen(), kWebKey);
  };

  const fs::path file = agent.files_of(sandbox) / "record.json";
  const std::string record = read_file(file);
  for (const std::string field : {"version", "messageVersion", "stateVersion"}) {
    std::string newer = record;
    replace_file(file, newer.insert(newer.find('"' + field + "\":") + field.size() + 3, "9"), 0600);
    expect_refusal("its " + field + " is 9");
  }
  replace_file(file, record, 0600);

  const Descriptor layout(::bpf_obj_get((agent.state / "bpf/maps/layout").c_str()));
  const auto set_layout = [&](std::uint32_t version) {
    const std::uint32_t key = 0;
    ::bpf_map_update_elem(layout.get(), &key, &version, BPF_ANY);
  };
  set_layout(99);
  expect_refusal("layout 99");
  set_layout(POSTERN_LAYOUT_VERSION);
  agent.start();
  EXPECT_TRUE(agent.status().healthy);
}

TEST(Repair, LinksThatAreGoneOrOnTheWrongCgroupAreRestoredAndReported) {
  Agent agent;
  const Enrolled sandbox = agent.add_web(kWebKey);
  const Enrolled other = agent.add_web(kWebKey);
  const fs::path links = agent.links_of(sandbox);
  const std::vector<std::function<void()>> tampering{
      [&] {
        shell("for name in connect4 egress ingress; do bpftool link detach pinned " + links.native() +
              "/$name; done");
      },
      [&] { remove_tree(links); },
      [&] {
        for (const char* name : {"connect4", "egress", "ingress"})
          fs::rename(agent.links_of(other) / name, links / name);
      }};
  for (std::size_t done = 0; const auto& tamper : tampering) {
    agent.process().signal(SIGSTOP);
    tamper();
    await("the gap to open", [&] {
      return connect_to(socket_in(sandbox.cgroup, SOCK_STREAM | SOCK_NONBLOCK).get(),
                        at(kForbidden, kEcho)) != EPERM;
    });
    agent.process().signal(SIGCONT);
    // Nobody asks: the agent finds it by itself.
    ++done;
    await("a repair", [&] {
      return records_in(agent.audit, {{"action", "repair"}, {"sandbox.name", sandbox.name()}}).size() == done;
    });
    EXPECT_EQ(try_connect(sandbox.cgroup, at(kForbidden, kEcho)), EPERM);
    EXPECT_EQ(sandbox.key_seen(), kWebKey);
    const Result status = agent.cli({"status"});
    EXPECT_EQ(status.status, 1);
    EXPECT_THAT(status.out, AllOf(HasSubstr("DEGRADED"), HasSubstr("connect4")));
    EXPECT_TRUE(agent.update(sandbox.name(), {}).healthy);
  }
  await("the other's repair", [&] { return !agent.show(other.name()).healthy; });
  EXPECT_EQ(try_connect(other.cgroup, at(kForbidden, kEcho)), EPERM);
  EXPECT_EQ(other.key_seen(), kWebKey);
}

TEST(Repair, MapsThatLostTheirPinsArePinnedOrMadeAgain) {
  Agent agent;
  const Enrolled sandbox = agent.add_web(kWebKey);
  remove_tree(agent.state / "bpf/maps");
  await_record(agent.audit, {{"action", "repair"}});
  EXPECT_GT(agent.entries_in("rules"), 0);

  agent.stop(SIGKILL);
  remove_tree(agent.state / "bpf/maps");
  agent.start();
  EXPECT_EQ(try_connect(sandbox.cgroup, at(kForbidden, kEcho)), EPERM);
  EXPECT_EQ(sandbox.key_seen(), kWebKey);
}

TEST(Repair, AWorkloadThatMovedToAnotherCgroupIsReportedEvenOnceItsOwnIsGone) {
  const Agent agent;
  const Enrolled sandbox = agent.add_web(kWebKey);
  const Process workload({{"sh", "-c", "echo in; exec sleep 999"}, {}, &sandbox.cgroup});
  workload.await_output("in");
  EXPECT_THAT(agent.show(sandbox.name()).problems, testing::IsEmpty());
  ASSERT_TRUE(bed().make_cgroup().write("cgroup.procs", std::to_string(workload.pid())));
  EXPECT_THAT(agent.show(sandbox.name()).problems, testing::ElementsAre(HasSubstr("has moved")));
  Cgroup::destroy(sandbox.cgroup.path());
  EXPECT_THAT(agent.status().problems, testing::ElementsAre(HasSubstr("is no longer a sandbox")));
}

TEST(Repair, ACgroupThatWasMadeAnewIsReportedAndCanBeAddedAgain) {
  const Agent agent;
  const Enrolled sandbox = agent.add_web(kWebKey);
  Cgroup::destroy(sandbox.cgroup.path());
  const Cgroup anew = Cgroup::make(sandbox.cgroup.path());
  EXPECT_EQ(agent.add(anew, {.policy = policy_with("")}).name, sandbox.name());
  await_record(agent.audit, {{"action", "end"}, {"sandbox.id", std::to_string(sandbox.cgroup.id())}});
  EXPECT_EQ(try_connect(anew, at(kForbidden, kEcho)), EPERM);
}

}  // namespace
}  // namespace postern::test
