// The agent's processes as they run: what has privilege, what listens, and what a hung or dead one costs.
#include <gmock/gmock.h>
#include <pty.h>

#include <csignal>
#include <future>
#include <set>

#include "agent/core/daemon/places.hpp"
#include "agent/manager/daemon/compiler_processes.hpp"
#include "agent/manager/link/local_core.hpp"
#include "common/confinement/confinement.hpp"
#include "tests/agent/e2e/helpers.hpp"

namespace postern::test {
namespace {

using testing::AllOf;
using testing::AnyOf;
using testing::Each;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::UnorderedElementsAre;

const Words kWithMetrics{"--metrics", "127.0.0.1:9465"};

std::string proc_file(pid_t pid, std::string_view name) {
  return try_read_file(fmt::format("/proc/{}/{}", pid, name)).value_or("");
}

std::set<std::string> libraries_of(pid_t pid) {
  std::set<std::string> names;
  const std::string maps = proc_file(pid, "maps");
  for (const std::string_view line : split(maps, "\n")) {
    if (line.find(".so") != std::string_view::npos) names.emplace(line.substr(line.rfind('/') + 1));
  }
  return names;
}

// The local addresses, in hex, of the TCP sockets on which it listens.
std::vector<std::string> tcp_listeners_of(pid_t pid) {
  std::set<std::string> held;
  for (const auto& entry : fs::directory_iterator(fmt::format("/proc/{}/fd", pid))) {
    std::error_code closed;
    held.insert(fs::read_symlink(entry, closed));
  }
  std::vector<std::string> found;
  const std::string table = proc_file(pid, "net/tcp") + proc_file(pid, "net/tcp6");
  for (const std::string_view line : split(table, "\n")) {
    const std::vector<std::string_view> fields = split(line, " ");
    if (fields.at(3) == "0A" && held.contains(fmt::format("socket:[{}]", fields.at(9))))
      found.emplace_back(fields[1]);
  }
  return found;
}

void expect_no_privilege(pid_t pid, uid_t user) {
  await("the filter", [&] { return proc_file(pid, "status").find("Seccomp:\t2") != std::string::npos; });
  EXPECT_THAT(
      proc_file(pid, "status"),
      AllOf(HasSubstr(fmt::format("Uid:\t{0}\t{0}\t{0}\t{0}", user)), HasSubstr("CapPrm:\t0000000000000000"),
            HasSubstr("CapBnd:\t0000000000000000"), HasSubstr("NoNewPrivs:\t1")));
}

void expect_confined(pid_t pid) {
  expect_no_privilege(pid, kWorkerUserBase + pid);
  EXPECT_THAT(list_directory(fmt::format("/proc/{}/root", pid)), IsEmpty());
  for (const char* stream : {"1", "2"})
    EXPECT_EQ(fs::read_symlink(fmt::format("/proc/{}/fd/{}", pid, stream)), "/dev/null");
}

std::string scrape() {
  return execute({{"curl", "-sS", "http://127.0.0.1:9465/metrics"}}).out;
}

TEST(Processes, TheCoreLoadsFewLibrariesAndListensOnNoPort) {
  Agent agent(kWithMetrics);
  const pid_t core = agent.process().pid();
  EXPECT_EQ(fs::read_symlink(fmt::format("/proc/{}/exe", core)).filename(), "postern-core");
  EXPECT_THAT(tcp_listeners_of(core), IsEmpty());
  EXPECT_THAT(tcp_listeners_of(child_named(core, "postern-metrics")), testing::ElementsAre("0100007F:24F9"));

  EXPECT_EQ(agent.add_web(kWebKey).key_seen(), kWebKey);
  const std::set<std::string> libraries = libraries_of(core);
  EXPECT_THAT(libraries, AllOf(testing::Contains(HasSubstr("libbpf")), testing::SizeIs(testing::Le(16))));
  EXPECT_THAT(
      libraries,
      Each(Not(AnyOf(HasSubstr("grpc"), HasSubstr("protobuf"), HasSubstr("curl"), HasSubstr("yaml")))));
}

TEST(Processes, FrontsAndCompilersHaveNoPrivilegeAndNoFile) {
  Agent agent(kWithMetrics);
  const pid_t core = agent.process().pid();
  for (const char* name : {"postern-control", "postern-metrics"}) expect_confined(child_named(core, name));
  EXPECT_THAT(proc_file(core, "status"), HasSubstr("Uid:\t0\t"));

  // The compiler that waits for the next policy is another after each.
  std::set<pid_t> compilers;
  for (const char* host : {"a.test", "b.test", "c.test"}) {
    agent.add({.policy = policy_with(fmt::format("egress: [{{hosts: [{}]}}]", host))});
    pid_t next = 0;
    await("a new compiler", [&] {
      next = child_named(core, "postern-compiler");
      return next != 0 && std::ranges::none_of(compilers, is_alive) && compilers.insert(next).second;
    });
    expect_confined(next);
  }
}

TEST(Processes, ACompilerServesOneTenant) {
  const fs::path state = bed().make_folder();
  const CoreSettings settings{
      .state_directory = state, .pin_directory = state / "bpf", .worker_cgroup = bed().make_cgroup().path()};
  EventLoop loop;
  LocalCore core(loop, settings);
  CompilerProcesses compilers(loop, core);
  int serial = 0;
  // The oldest that is left is the one that has just worked.
  const auto compile_for = [&](const std::string& tenant) {
    run_to_end(loop, compilers.compile(
                         {tenant, "one queue"},
                         {.text = policy_with(fmt::format("egress: [{{hosts: [h{}.test]}}]", ++serial))}));
    return child_named(::getpid(), "postern-compiler");
  };
  await("one compiler for two policies", [&] { return compile_for("acme") == compile_for("acme"); });
  for (int turn = 0; turn < 5; ++turn) {
    const pid_t acmes = compile_for("acme");
    EXPECT_TRUE(is_alive(acmes));
    EXPECT_NE(compile_for("rival"), acmes);
    EXPECT_FALSE(is_alive(acmes));
  }
  dismantle_node(settings);
}

TEST(Processes, TheManagerHasNoPrivilegeAndSeesOnlyItsOwnState) {
  Agent agent;
  const Enrolled sandbox = agent.add_web(kWebKey);
  const fs::path manager = fmt::format("/proc/{}", agent.manager());
  expect_no_privilege(agent.manager(), kManagerUser);
  EXPECT_NE(fs::read_symlink(manager / "ns/net"), fs::read_symlink("/proc/self/ns/net"));

  const fs::path root = manager / "root";
  EXPECT_THAT(list_directory(root), UnorderedElementsAre("proc", *agent.state.relative_path().begin()));
  EXPECT_THAT(list_directory(root / agent.state.relative_path()),
              UnorderedElementsAre("private", "sequence"));
  EXPECT_THAT(list_directory(root / agent.state.relative_path() / "private"),
              UnorderedElementsAre("cluster", "leases", "runs", "sandboxes"));
  EXPECT_TRUE(fs::exists(root / agent.files_of(sandbox).relative_path() / "record.json"));
  // A folder's descriptor would lead out of that root.
  for (const auto& descriptor : fs::directory_iterator(manager / "fd"))
    EXPECT_FALSE(descriptor.is_directory()) << fs::read_symlink(descriptor);

  // Another process of its user gets no further than any other.
  const auto as_manager = [](const fs::path& file) {
    const std::string user = std::to_string(kManagerUser);
    return execute({{"setpriv", "--reuid", user, "--regid", user, "--clear-groups", "cat", file}}).status;
  };
  EXPECT_EQ(as_manager(sandbox.status.trust_directory / "ca.pem"), 0);
  EXPECT_NE(as_manager(agent.files_of(sandbox) / "record.json"), 0);
  EXPECT_NE(as_manager(root / agent.files_of(sandbox).relative_path() / "record.json"), 0);
}

TEST(Processes, TheManagerCannotReadRootsTerminal) {
  Agent agent;
  agent.stop(SIGTERM);
  int leader = -1;
  int follower = -1;
  ASSERT_EQ(::openpty(&leader, &follower, nullptr, nullptr, nullptr), 0);
  const std::array terminal{Descriptor(leader), Descriptor(follower)};
  const Process core({.words = agent.command().words, .terminal = follower});
  await("the agent", [&] { return agent.cli({"status"}).status == 0; });
  int writers = 0;
  const pid_t manager = child_named(core.pid(), "postern-manager");
  for (const auto& descriptor : fs::directory_iterator(fmt::format("/proc/{}/fd", manager))) {
    if (std::error_code gone; fs::read_symlink(descriptor, gone) != fs::read_symlink(path_of(follower)))
      continue;
    EXPECT_EQ(descriptor.symlink_status().permissions() & fs::perms::owner_read, fs::perms::none);
    ++writers;
  }
  EXPECT_GE(writers, 2);
}

TEST(Processes, TheManagersDeathEndsTheAgentAndOpensNothing) {
  Agent agent;
  const Enrolled sandbox = agent.add_web(kWebKey);
  ::kill(agent.manager(), SIGKILL);
  const Result result = agent.process().wait();
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.err, HasSubstr("postern-manager was ended by signal 9"));
  EXPECT_EQ(try_connect(sandbox.cgroup, at(kForbidden, kEcho)), EPERM);
  EXPECT_EQ(sandbox.key_seen(), kWebKey);
  agent.start();
  EXPECT_EQ(agent.show(sandbox.name()).worker_pid, sandbox.status.worker_pid);
}

TEST(Processes, AFrontOrACompilerThatDiesIsReplaced) {
  Agent agent(kWithMetrics);
  const pid_t core = agent.process().pid();
  const Enrolled sandbox = agent.add_web(kWebKey);
  await("a compiler", [&] { return child_named(core, "postern-compiler") != 0; });
  for (const char* name : {"postern-control", "postern-metrics", "postern-compiler"}) {
    const pid_t pid = child_named(core, name);
    ASSERT_NE(pid, 0);
    ::kill(pid, SIGKILL);
    await("its end", [&] { return !is_alive(pid); });
  }
  EXPECT_EQ(sandbox.key_seen(), kWebKey);
  EXPECT_TRUE(agent.update(sandbox.name(), {.policy = web_policy("{hosts: [new.test]}")}).healthy);
  await("the metrics",
        [] { return scrape().find("postern_sandboxes{state=\"enforcing\"} 1") != std::string::npos; });
}

TEST(Processes, NoneButWorkersOutlivesTheCore) {
  Agent agent(kWithMetrics);
  const pid_t core = agent.process().pid();
  const Enrolled sandbox = agent.add_web(kWebKey);
  const std::array fronts{child_named(core, "postern-control"), child_named(core, "postern-metrics"),
                          agent.manager()};
  // One that is stopped would otherwise keep its port, or the lock, from the next agent.
  for (const pid_t pid : {fronts[1], fronts[2]}) ::kill(pid, SIGSTOP);
  agent.stop(SIGKILL);
  await("their end", [&] { return std::ranges::none_of(fronts, is_alive); });
  EXPECT_EQ(sandbox.key_seen(), kWebKey);
}

TEST(Processes, AMetricsPortThatIsTakenStopsTheStart) {
  const Descriptor taken = listen_on(at("127.0.0.1", 9465), SOCK_STREAM);
  Agent agent;
  agent.stop(SIGTERM);
  Command command = agent.command();
  command.words = command.words + kWithMetrics;
  const Result result = execute(command);
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.err, HasSubstr("cannot listen for probes and metrics at 127.0.0.1:9465"));
}

TEST(HungWorkers, DelayOnlyThemselves) {
  const Agent agent;
  const Enrolled neighbour = agent.add_web(kWebKey);
  const std::array hung{agent.add_web(kWebKey), agent.add_web(kWebKey), agent.add_web(kWebKey)};
  std::vector<std::future<SandboxStatus>> updates;
  for (const Enrolled& sandbox : hung) {
    ::kill(sandbox.status.worker_pid.value(), SIGSTOP);
    updates.push_back(std::async([&] { return agent.update(sandbox.name(), {.run_id = "later"}); }));
    await_record(agent.audit, {{"action", "update"}, {"sandbox.name", sandbox.name()}});
  }

  agent.update(neighbour.name(), {.secrets = {{"key", Secret("the-next-key-of-the-test")}}});
  EXPECT_EQ(neighbour.key_seen(), "the-next-key-of-the-test");
  // An agent that had waited for them would have killed them by now.
  for (const Enrolled& sandbox : hung) EXPECT_TRUE(is_alive(*sandbox.status.worker_pid));
  for (std::size_t index = 0; index < hung.size(); ++index) {
    EXPECT_NE(updates[index].get().worker_pid, hung[index].status.worker_pid);
    EXPECT_EQ(hung[index].key_seen(), kWebKey);
  }
}

TEST(HungWorkers, AreReplacedThoughNobodyAsksThemAnything) {
  const Agent agent;
  const Enrolled idle = agent.add_web(kWebKey);
  const Enrolled hung = agent.add_web(kWebKey);
  ::kill(hung.status.worker_pid.value(), SIGSTOP);
  await_record(agent.audit, {{"action", "worker-exit"}, {"detail", "it did not answer in time"}});
  EXPECT_EQ(hung.key_seen(), kWebKey);
  EXPECT_FALSE(is_alive(*hung.status.worker_pid));
  EXPECT_EQ(agent.show(idle.name()).worker_pid, idle.status.worker_pid);
}

TEST(LogLevel, DebugFollowsASandboxsLifeAndShowsNoSecret) {
  const std::string next_key = "the-next-key-of-the-test";
  for (const bool is_debug : {true, false}) {
    Agent agent(is_debug ? Words{"--log-level", "debug"} : Words{});
    const Enrolled sandbox = agent.add_web(kWebKey);
    agent.update(sandbox.name(), {.secrets = {{"key", Secret(next_key)}}});
    EXPECT_EQ(sandbox.key_seen(), next_key);
    EXPECT_NE(
        refusal_of([&] { agent.update(sandbox.name(), {.secrets = {{"key", Secret(next_key + "\nx")}}}); }),
        "");
    agent.remove(sandbox.name());
    const std::string log = agent.stop(SIGTERM).err;
    std::size_t at = 0;
    for (const char* step :
         {"start", "worker-start", "rotate", "update", "its worker has the configuration", "end"}) {
      at = log.find(fmt::format("debug: sandbox {}: {}", sandbox.name(), step), at);
      EXPECT_EQ(at != std::string::npos, is_debug) << step << "\n" << log;
    }
    EXPECT_THAT(log, Not(AnyOf(HasSubstr(kWebKey), HasSubstr(next_key), HasSubstr("PRIVATE KEY"))));
  }
}

}  // namespace
}  // namespace postern::test
