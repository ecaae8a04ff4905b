// Killing the agent, or a worker, opens nothing and breaks as little as it can.
#include <gmock/gmock.h>

#include <csignal>
#include <future>
#include <random>
#include <set>
#include <thread>

#include "tests/support/agent.hpp"
#include "tests/support/catcher.hpp"

namespace postern::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::IsEmpty;

// Each denial is on the record, or counted there as dropped. A crash may repeat a record.
std::uint64_t accounted_for(const Agent& agent, const std::string& name) {
  std::set<std::string> denials;
  for (Fields record : records_in(agent.audit, {{"sandbox.name", name}, {"verdict", "deny"}})) {
    denials.insert(record["host"] + record["port"]);
  }
  std::uint64_t dropped = 0;
  for (Fields record : records_in(agent.audit, {{"sandbox.name", name}, {"action", "events-dropped"}})) {
    dropped += std::stoull(record["count"]);
  }
  return denials.size() + dropped;
}

// Keeps a sandbox busy with what is allowed and what is not. No two of its denials are alike.
class Load {
 public:
  explicit Load(const Enrolled& sandbox)
      : thread_([this, &sandbox, authority = sandbox.authority()](const std::stop_token& stop) {
          for (; !stop.stop_requested() && rounds_ < 50'000; ++rounds_) {
            rig::Wire wire = dial_tls(sandbox.cgroup, "api.test", authority);
            ASSERT_EQ(get(wire, "api.test").status(), 200);
            ASSERT_EQ(try_connect(sandbox.cgroup, at(kForbidden, 10'000 + rounds_)), EPERM);
            ASSERT_FALSE(look_up(sandbox.cgroup, fmt::format("denied.n{}", rounds_.load())).address);
          }
        }) {}

  void await_progress() const {
    await("more load", [this, from = rounds_.load()] { return rounds_ > from + 1; });
  }
  // Returns the number of denials.
  int stop() {
    thread_.request_stop();
    thread_.join();
    return 2 * rounds_;
  }

 private:
  std::atomic<int> rounds_ = 0;
  std::jthread thread_;
};

// Whatever was interrupted, each cgroup is wholly a sandbox or wholly not.
void expect_consistent(const Agent& agent, const Cgroup& subject, const std::array<std::string, 2>& digests) {
  const NodeStatus node = agent.status();
  // Not `healthy`: the load makes its sockets as root, which a check may see.
  EXPECT_THAT(node.problems, IsEmpty());
  for (const SandboxStatus& sandbox : node.sandboxes) EXPECT_THAT(sandbox.problems, IsEmpty());
  for (const fs::path& folder : {agent.state / "bpf/links", agent.state / "private/sandboxes"}) {
    EXPECT_EQ(list_directory(folder).size(), node.sandboxes.size()) << folder;
  }
  EXPECT_EQ(agent.entries_in("counters"), node.sandboxes.size());
  EXPECT_EQ(agent.workers.processes(100).size(), node.sandboxes.size());
  if (node.sandboxes.size() == 1) {
    EXPECT_EQ(try_connect(subject, at(kOrigin, kEcho)), 0);
    return;
  }
  const Enrolled sandbox{Cgroup::open(subject.path()), node.sandboxes.back()};
  const bool second = sandbox.status.policy_digest == digests[1];
  EXPECT_EQ(sandbox.key_seen(), second ? "numbered-key-1" : "numbered-key-0");
  EXPECT_EQ(try_connect(subject, at(kOrigin, kEcho)), second ? 0 : EPERM);
  EXPECT_EQ(try_connect(subject, at(kForbidden, kEcho)), EPERM);
}

TEST(Crash, AHundredKillsOfTheAgentUnderLoad) {
  Agent agent;
  Catcher catcher;
  const Enrolled steady = agent.add_web("the-secret-steady", echo_rule());
  const std::size_t steady_entries = agent.entries_in("rules");
  std::array streams{start_stream(steady.dial_api(), "api.test"),
                     start_stream(steady.dial_passed(), "pass.test")};
  const Descriptor direct = socket_in(steady.cgroup, SOCK_STREAM);
  ASSERT_EQ(connect_to(direct.get(), at(kOrigin, kEcho)), 0);
  Load load(steady);

  const Cgroup subject = bed().make_cgroup();
  const std::string name = subject.path().filename();
  const auto version = [](int which) -> SandboxSettings {
    return {.policy = web_policy(which == 1 ? echo_rule() : ""),
            .secrets = {{"key", Secret(fmt::format("numbered-key-{}", which))}}};
  };
  const auto started = std::chrono::steady_clock::now();
  const std::array digests{agent.add(subject, version(0)).policy_digest,
                           agent.update(name, version(1)).policy_digest};
  agent.remove(name);
  const auto cycle = std::chrono::steady_clock::now() - started;

  std::mt19937 random(testing::UnitTest::GetInstance()->random_seed());
  std::map<std::string, int> interrupted;
  for (int round = 0; round < 100 && !HasFailure(); ++round) {
    const std::vector<std::pair<std::string, std::function<void()>>> steps{
        {"remove", [&] { agent.remove(name); }},
        {"add", [&] { agent.add(subject, version(0)); }},
        {"update", [&] { agent.update(name, version(1)); }},
        {"update", [&] { agent.update(steady.name(), {.policy = web_policy(echo_rule())}); }}};
    auto changes = std::async(std::launch::async, [&] {
      for (std::size_t step = random() % steps.size();; ++step) {
        const auto& [kind, action] = steps[step % steps.size()];
        const std::string error = refusal_of(action);
        if (error.find("no agent answers") != std::string::npos) return std::string("between");
        if (error.find("ended before it answered") != std::string::npos) return kind;
      }
    });
    std::this_thread::sleep_for(cycle * (std::random_device()() % 1000) / 1000);
    agent.stop(SIGKILL);
    ++interrupted[changes.get()];
    load.await_progress();
    agent.start();
    expect_consistent(agent, subject, digests);
    ASSERT_EQ(catcher.caught(), "");
  }
  for (const char* kind : {"add", "update", "remove"}) EXPECT_GT(interrupted[kind], 0) << kind;

  const int denials = load.stop();
  refusal_of([&] { agent.remove(name); });
  EXPECT_EQ(agent.show(steady.name()).worker_pid, steady.status.worker_pid);
  EXPECT_EQ(agent.entries_in("rules"), steady_entries);
  EXPECT_GE(accounted_for(agent, steady.name()), denials);
  EXPECT_TRUE(echoes(direct.get()));
  origins().end_streams();
  for (rig::Wire& stream : streams) EXPECT_THAT(stream.read_through("0\r\n\r\n"), HasSubstr("end"));
  // The catcher would have noticed.
  EXPECT_EQ(try_connect(subject, at(kForbidden, kEcho)), 0);
  EXPECT_NE(catcher.caught(), "");
}

TEST(Crash, AKilledWorkerComesBackWithItsAuthorityAddressesAndCounters) {
  Agent agent;
  const Enrolled sandbox = agent.add_web(kWebKey, R"({hosts: ["*.wild.test"]})");
  const std::string authority = sandbox.authority();
  const auto wild = look_up(sandbox.cgroup, "a.wild.test").address;
  const Address api = look_up(sandbox.cgroup, "api.test").address.value();
  EXPECT_EQ(sandbox.key_seen(), kWebKey);
  rig::Wire stream = start_stream(sandbox.dial_passed(), "pass.test");
  const Process workload({.words = as_nobody() + Words{"sleep", "600"}, .cgroup = &sandbox.cgroup});

  for (const bool agent_too : {false, true}) {
    const SandboxStatus before = agent.show(sandbox.name());
    if (agent_too) agent.stop(SIGKILL);
    ::kill(before.worker_pid.value(), SIGKILL);
    await("the worker to die", [&] { return !is_alive(*before.worker_pid); });
    EXPECT_EQ(try_connect(sandbox.cgroup, at(kForbidden, kEcho)), EPERM);
    if (agent_too) agent.start();

    // With the address and the trust file from before.
    rig::Wire wire(socket_in(sandbox.cgroup, SOCK_STREAM));
    wire.connect({api, 443});
    wire.connect_tls("api.test", authority);
    EXPECT_EQ(Enrolled::key_seen(wire), kWebKey);
    EXPECT_EQ(look_up(sandbox.cgroup, "a.wild.test").address, wild);
    EXPECT_EQ(agent.show(sandbox.name()).counters["requests"], before.counters.at("requests") + 1);
  }
  EXPECT_NE(stream.await_end(), rig::Ending::clean);
  await_record(agent.audit, {{"action", "flows-cut"}});
}

TEST(Crash, ACrashLoopBacksOff) {
  const Agent agent;
  const Enrolled sandbox = agent.add_web(kWebKey);
  for (std::size_t crashes = 1; crashes <= 4; ++crashes) {
    await("a worker",
          [&] { return records_in(agent.audit, {{"action", "worker-start"}}).size() == crashes; });
    ::kill(agent.worker_cgroup(sandbox).processes(100).at(0), SIGKILL);
  }
  EXPECT_EQ(sandbox.key_seen(), kWebKey);
  std::vector<std::string> waits;
  for (Fields record : records_in(agent.audit, {{"action", "worker-restart"}}))
    waits.push_back(record["detail"].substr(record["detail"].rfind("after")));
  EXPECT_THAT(waits, testing::ElementsAre("after 0 ms", "after 100 ms", "after 200 ms", "after 400 ms"));
}

TEST(Crash, ASecondAgentWaitsAndTheFirstTakesNothingWithIt) {
  Agent agent;
  const Enrolled sandbox = agent.add_web(kWebKey);
  Command impatient = agent.command();
  impatient.words = impatient.words + Words{"--lock-wait", "0"};
  EXPECT_THAT(execute(impatient).err, HasSubstr("another agent holds"));

  Command patient = agent.command();
  patient.words = patient.words + Words{"--lock-wait", "600"};
  Process next(patient);
  next.await_output("waiting for the agent");
  EXPECT_EQ(agent.status().pid, agent.process().pid());
  EXPECT_EQ(agent.stop(SIGTERM).status, 0);
  next.await_output("serving at");
  EXPECT_EQ(agent.status().pid, next.pid());
  EXPECT_TRUE(agent.status().healthy);
  EXPECT_EQ(agent.show(sandbox.name()).worker_pid, sandbox.status.worker_pid);
  EXPECT_EQ(sandbox.key_seen(), kWebKey);
  std::set<std::string> numbers;
  for (Fields record : records_in(agent.audit)) EXPECT_TRUE(numbers.insert(record["seq"]).second);
}

TEST(Crash, LosingTheStateLeavesASandboxClosedAndReported) {
  Agent agent;
  const Enrolled sandbox = agent.add_web(kWebKey, echo_rule());
  agent.stop(SIGKILL);
  remove_tree(agent.files_of(sandbox));
  agent.start();
  EXPECT_EQ(try_connect(sandbox.cgroup, at(kOrigin, kEcho)), EPERM);
  EXPECT_THAT(agent.status().problems, testing::ElementsAre(HasSubstr("no record")));
  EXPECT_FALSE(agent.workers.populated());
  agent.add(sandbox.cgroup, {.policy = policy_with("egress: [" + echo_rule() + "]")});
  EXPECT_EQ(try_connect(sandbox.cgroup, at(kOrigin, kEcho)), 0);
  EXPECT_THAT(agent.status().problems, IsEmpty());
}

}  // namespace
}  // namespace postern::test
