// A survey sees every thread of a workload, and holds up no other sandbox.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <future>

#include "tests/support/agent.hpp"

namespace postern::test {
namespace {

using testing::HasSubstr;

std::unique_ptr<Process> start_ready(const Cgroup* cgroup, const Words& words) {
  auto process = std::make_unique<Process>(Command{.words = words, .cgroup = cgroup});
  process->await_output("ready");
  return process;
}

Words sleeper(const std::string& first = "") {
  return {"sh", "-c", first + "echo ready; exec sleep 600"};
}

SandboxSettings surveyed_settings() {
  return {.policy = policy_with(""), .accepted_risks = {{Risk::socket_families}}};
}

// What `status` says is privileged in the sandbox; empty if it is healthy.
std::string privileged_in(const Agent& agent, const std::string& name) {
  const SandboxStatus status = agent.show(name);
  if (status.healthy) return "";
  const auto found = std::ranges::find(status.risks, Risk::privileged, &Finding::risk);
  return found == status.risks.end() ? "unhealthy for another reason" : found->detail;
}

// Stops the next thread that a process starts, as its survey opens the cgroup, until destroyed. The agent
// must have no spare thread, so no sandbox may have had a process before `provoke`.
class StoppedThread {
 public:
  StoppedThread(pid_t process, const std::function<void()>& provoke) {
    check(::ptrace(PTRACE_SEIZE, process, nullptr, PTRACE_O_TRACECLONE | PTRACE_O_TRACESYSGOOD),
          "trace the agent");
    provoke();
    int status = 0;
    while (check(::waitpid(process, &status, __WALL), "wait for the agent") > 0 &&
           status >> 16 != PTRACE_EVENT_CLONE) {
      ::ptrace(PTRACE_CONT, process, nullptr, WSTOPSIG(status));
    }
    ::ptrace(PTRACE_GETEVENTMSG, process, nullptr, &thread_);
    ::waitpid(static_cast<pid_t>(thread_), &status, __WALL);
    ::ptrace(PTRACE_DETACH, process, nullptr, 0);
    run_to_first_openat();
  }
  StoppedThread(const StoppedThread&) = delete;
  StoppedThread& operator=(const StoppedThread&) = delete;
  ~StoppedThread() { ::ptrace(PTRACE_DETACH, static_cast<pid_t>(thread_), nullptr, 0); }

 private:
  void run_to_first_openat() const {
    const auto thread = static_cast<pid_t>(thread_);
    __ptrace_syscall_info call{};
    while (call.op != PTRACE_SYSCALL_INFO_ENTRY || call.entry.nr != SYS_openat ||
           static_cast<int>(call.entry.args[0]) == AT_FDCWD) {
      check(::ptrace(PTRACE_SYSCALL, thread, nullptr, 0), "step the survey");
      check(::waitpid(thread, nullptr, __WALL), "wait for the survey");
      check(::ptrace(PTRACE_GET_SYSCALL_INFO, thread, sizeof call, &call), "read the survey's call");
    }
  }

  unsigned long thread_ = 0;
};

TEST(Survey, SeesARootProcessBehindHundredsOfOthers) {
  const Agent agent;
  const Cgroup cgroup = bed().make_cgroup();
  const auto crowd =
      start_ready(&cgroup, as_nobody() + sleeper("for _ in $(seq 400); do sleep 600 & done; "));
  const std::string name = agent.add(cgroup, surveyed_settings()).name;
  EXPECT_EQ(privileged_in(agent, name), "");

  const auto root = start_ready(&cgroup, sleeper());
  // Nobody has asked for the status, so a routine check must find it.
  await_record(agent.audit, {{"action", "risk"}});
  const std::string named = fmt::format("process {} has the capability", root->pid());
  EXPECT_THAT(privileged_in(agent, name), HasSubstr(named));
  agent.remove(name, true);
  EXPECT_THAT(refusal_of([&] { agent.add(cgroup, surveyed_settings()); }), HasSubstr(named));
  cgroup.write("cgroup.kill", "1");
}

TEST(Survey, SeesIntoCgroupsThatAreNestedDeeperThanAPathCanName) {
  const Agent agent;
  const Cgroup cgroup = bed().make_cgroup();
  const std::string name = agent.add(cgroup, surveyed_settings()).name;
  const std::string child(250, 'x');
  std::vector<Cgroup> levels;
  levels.reserve(20);
  for (int level = 0; level < 20; ++level)
    levels.push_back(Cgroup::make(path_of(level == 0 ? cgroup.fd() : levels.back().fd()) / child));

  auto process = start_ready(&levels.back(), as_nobody() + sleeper());
  EXPECT_EQ(privileged_in(agent, name), "");
  process = start_ready(&levels.back(), sleeper());
  EXPECT_THAT(privileged_in(agent, name), HasSubstr(fmt::format("process {} ", process->pid())));
  process.reset();
  for (; !levels.empty(); levels.pop_back()) ::rmdir(levels.back().path().c_str());
}

TEST(Survey, SeesAThreadThatKeptRootWhenTheOthersDroppedIt) {
  const Agent agent;
  const Cgroup cgroup = bed().make_cgroup();
  const std::string name = agent.add(cgroup, surveyed_settings()).name;
  const auto start = [&](const std::string& drop) {
    return start_ready(&cgroup, {"python3", "-c",
                                 fmt::format(R"(
import ctypes, os, signal, threading
os.setgroups([]); os.setgid(65534)
threading.Thread(target=signal.pause).start()
{}
print("ready", flush=True); signal.pause())",
                                             drop)});
  };
  // libc changes every thread's user, and the system call only the caller's.
  auto process = start("os.setuid(65534)");
  EXPECT_EQ(privileged_in(agent, name), "");
  process = start(fmt::format("ctypes.CDLL(None).syscall({}, 65534)", SYS_setuid));
  EXPECT_THAT(privileged_in(agent, name), HasSubstr(fmt::format("of process {} has", process->pid())));
}

TEST(Survey, ThatIsStuckMakesItsSandboxUnhealthyAndHoldsUpNoOther) {
  Agent agent;
  const Enrolled stuck = agent.add(surveyed_settings());
  const Enrolled neighbour = agent.add(surveyed_settings());
  EXPECT_TRUE(agent.show(stuck.name()).healthy);
  std::unique_ptr<Process> workload;
  {
    const StoppedThread survey(agent.process().pid(),
                               [&] { workload = start_ready(&stuck.cgroup, as_nobody() + sleeper()); });
    auto asked = std::async(std::launch::async, [&] { return agent.show(stuck.name()); });

    const auto other = start_ready(&neighbour.cgroup, as_nobody() + sleeper());
    EXPECT_TRUE(
        agent.update(neighbour.name(), {.policy = policy_with("egress: [" + echo_rule() + "]")}).healthy);
    EXPECT_EQ(try_connect(neighbour.cgroup, at(kOrigin, kEcho)), 0);
    const auto root = start_ready(&neighbour.cgroup, sleeper());
    EXPECT_THAT(privileged_in(agent, neighbour.name()), HasSubstr("has the capability"));

    const SandboxStatus status = asked.get();
    EXPECT_FALSE(status.healthy);
    EXPECT_THAT(status.problems, testing::ElementsAre(HasSubstr("take too long to check")));
    EXPECT_EQ(agent.update(stuck.name(), {.run_id = "changed"}).run_id, "changed");
  }
  await("a survey to finish in time", [&] { return agent.show(stuck.name()).healthy; });
}

TEST(Survey, ThatIsStuckKeepsNoWorkloadOpenWhoseRisksAreAllAccepted) {
  Agent agent;
  const Cgroup cgroup = bed().make_cgroup();
  const auto workload = start_ready(&cgroup, sleeper());
  SandboxSettings settings{
      .policy = policy_with(""), .accepted_risks = std::vector<Risk>(), .await_namespace = true};
  for (const std::string_view risk : json_names(Risk{})) settings.accepted_risks->push_back(parse_risk(risk));
  EXPECT_EQ(try_connect(cgroup, at(kOrigin, kEcho)), 0);

  std::future<SandboxStatus> added;
  const StoppedThread survey(agent.process().pid(), [&] {
    added = std::async(std::launch::async, [&] { return agent.add(cgroup, settings); });
  });
  EXPECT_EQ(try_connect(cgroup, at(kOrigin, kEcho)), EPERM);
}

TEST(AddUnit, EnrolsTheCallersUnitAnewAtEachStartOrFails) {
  const Agent agent;
  const Cgroup unit = Cgroup::make(bed().make_cgroup().path() / "job@1.service");
  const Cgroup below = Cgroup::make(unit.path() / ".control");
  const auto add_unit = [&](const Cgroup* from, const std::string& policy) {
    return execute({{bed().postern, "sandbox", "add-unit", "job@1.service", "--policy", bed().write(policy),
                     "--state-dir", agent.state},
                    {},
                    from});
  };
  const std::string open = policy_with("egress: [" + echo_rule() + "]");
  const Result outside = add_unit(nullptr, open);
  EXPECT_EQ(outside.status, 255);
  EXPECT_THAT(outside.err, HasSubstr("not a process of job@1.service"));
  EXPECT_EQ(add_unit(&below, "spec: [").status, 255);

  const Result first = add_unit(&below, open);
  EXPECT_EQ(first.status, 0) << first;
  EXPECT_THAT(first.out, testing::ContainsRegex("health +healthy"));
  EXPECT_EQ(agent.show("job@1.service").id, unit.id());
  EXPECT_EQ(try_connect(unit, at(kOrigin, kEcho)), 0);
  EXPECT_EQ(add_unit(&below, policy_with("")).status, 0);
  EXPECT_EQ(try_connect(unit, at(kOrigin, kEcho)), EPERM);
}

}  // namespace
}  // namespace postern::test
