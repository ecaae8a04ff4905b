// The agent's processes as they run: what has privilege, what listens, and what a hung or dead one costs.
#include <gmock/gmock.h>

#include <csignal>
#include <future>
#include <set>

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

const Words kWithMetrics{"--metrics", "127.0.0.1:9465"};

std::string proc_file(pid_t pid, std::string_view name) {
  return try_read_file(fmt::format("/proc/{}/{}", pid, name)).value_or("");
}

// The live child that was started under a name that ends so; 0 if there is none.
pid_t child_named(pid_t parent, std::string_view name) {
  const std::string children = proc_file(parent, fmt::format("task/{}/children", parent));
  for (const std::string_view word : split(children, " ")) {
    const pid_t pid = std::stoi(std::string(word));
    if (proc_file(pid, "cmdline").ends_with(std::string(name) + '\0')) return pid;
  }
  return 0;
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

void expect_confined(pid_t pid) {
  await("the filter", [&] { return proc_file(pid, "status").find("Seccomp:\t2") != std::string::npos; });
  EXPECT_THAT(proc_file(pid, "status"),
              AllOf(HasSubstr(fmt::format("Uid:\t{0}\t{0}\t{0}\t{0}", kWorkerUserBase + pid)),
                    HasSubstr("CapPrm:\t0000000000000000"), HasSubstr("CapBnd:\t0000000000000000"),
                    HasSubstr("NoNewPrivs:\t1")));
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
  const std::array fronts{child_named(core, "postern-control"), child_named(core, "postern-metrics")};
  // One that is stopped would otherwise keep its port from the next agent.
  ::kill(fronts[1], SIGSTOP);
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
