// A node in this process, with real workers and a fake datapath: each failure, and changes that overlap.
#include <gmock/gmock.h>
#include <spdlog/sinks/ostream_sink.h>
#include <spdlog/spdlog.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include <csignal>
#include <sstream>

#include "agent/core/daemon/places.hpp"
#include "agent/manager/daemon/request_table.hpp"
#include "agent/manager/link/local_core.hpp"
#include "common/json_codec.hpp"
#include "common/policy/loader/compile.hpp"
#include "tests/agent/e2e/fake_datapath.hpp"
#include "tests/support/agent.hpp"

namespace postern::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Lifecycle : public testing::Test {
 protected:
  // What a change that was started has come to: "done", its error, or nothing yet.
  using Outcome = std::shared_ptr<std::string>;

  void TearDown() override {
    node.reset();
    link.reset();
    dismantle_node(core_settings(settings));
  }

  // A policy whose name begins with "slow" is compiled only once the test allows it.
  Async<Compiled> compile_when_allowed(Requester requester, Compilation job) {
    tenants.push_back(requester.tenant);
    kernel.call("compile");
    Compiled compiled = compile(job);
    ++compilations;
    co_await allowed.wait([&] { return !compiled.policy.name.starts_with("slow") || allows_slow; });
    co_return compiled;
  }
  void allow_slow() {
    allows_slow = true;
    allowed.notify();
  }

  static SandboxSettings under(std::string_view name, std::string_view more_rules = "") {
    return {.policy = policy_with(fmt::format("{}, {}]", kWebRules, more_rules), name)};
  }
  // As the control socket's front does.
  fs::path permit(const Cgroup& named) {
    link->core().part<core::Permits>().grant(named.path(), {});
    return named.path();
  }

  SandboxSettings first(std::string_view name = "first") {
    SandboxSettings added = under(name, "{hosts: [extra.test]}");
    added.cgroup = permit(cgroup);
    added.secrets = {{"key", Secret(kWebKey)}};
    return added;
  }
  std::shared_ptr<Sandbox> add() { return run_to_end(loop, node->add(first())); }

  template <typename T>
  Outcome start(Async<T> change) {
    auto outcome = std::make_shared<std::string>();
    spawn(loop, [](Async<T> task, Outcome place) -> Async<> {
      try {
        co_await std::move(task);
        *place = "done";
      } catch (const Error& error) {
        *place = error.what();
      }
    }(std::move(change), outcome));
    return outcome;
  }
  void run_until(const std::function<bool()>& done) {
    await("the node", [&] {
      run_to_end(loop, sleep_for(std::chrono::milliseconds(1)));
      return done();
    });
  }
  std::string end_of(const Outcome& outcome) {
    run_until([&] { return !outcome->empty(); });
    return *outcome;
  }
  template <typename T>
  std::string outcome_of(Async<T> change) {
    return end_of(start(std::move(change)));
  }
  SandboxStatus status() { return run_to_end(loop, node->status(std::to_string(cgroup.id()))); }
  Process occupy() const {
    return Process({.words = as_nobody() + Words{"sleep", "600"}, .cgroup = &cgroup});
  }

  void expect_nothing_left() {
    EXPECT_TRUE(node->empty());
    EXPECT_THAT(kernel.in_force, IsEmpty());
    EXPECT_FALSE(fs::exists(sandbox_directory(settings.node, cgroup.id())));
    EXPECT_FALSE(fs::exists(settings.node.worker_cgroup / std::to_string(cgroup.id())));
  }

  const fs::path state = bed().make_folder();
  const AgentSettings settings{
      .node = {.state_directory = state,
               .pin_directory = state / "bpf",
               .worker_cgroup = bed().make_cgroup().path(),
               .accepted_risks = {Risk::privileged, Risk::leave_cgroup, Risk::host_sockets}}};
  const Cgroup cgroup = bed().make_cgroup();
  FakeKernel kernel{.policy_on_record = [this](std::uint64_t id) {
    return load_record(sandbox_directory(settings.node, id)).value().policy.name;
  }};
  std::vector<std::string> tenants;
  int compilations = 0;
  bool allows_slow = false;
  Condition allowed;
  AuditLog audit{{}, "node"};
  EventLoop loop;
  std::optional<LocalCore> link{std::in_place, loop, core_settings(settings),
                                [this](auto&&...) { return std::make_unique<FakeDatapath>(kernel); }};
  std::optional<Node> node{std::in_place, loop,  settings.node,
                           *link,         audit, std::bind_front(&Lifecycle::compile_when_allowed, this)};
};

TEST_F(Lifecycle, AnAddThatFailsAtAnyStepLeavesNothing) {
  for (const std::string step :
       {"enforce", "compile", "ensure", "deny_all", "stage", "open_listeners", "activate"}) {
    SCOPED_TRACE(step);
    kernel.failing = {step};
    EXPECT_EQ(outcome_of(node->add(first())), step + " has failed");
    expect_nothing_left();
  }
  kernel.failing.clear();
  add();
  EXPECT_EQ(kernel.in_force.at(cgroup.id()), "first");
  EXPECT_TRUE(status().healthy);
}

TEST_F(Lifecycle, AnAddThatFailsLeavesAClosedSandboxClosed) {
  const auto sandbox = add();
  const Process workload = occupy();
  EXPECT_FALSE(run_to_end(loop, node->remove(sandbox, false)));
  for (const std::string step : {"compile", "stage", "open_listeners", "activate"}) {
    kernel.failing = {step};
    EXPECT_THAT(outcome_of(node->add(first())), HasSubstr(step + " has failed"));
    EXPECT_EQ(kernel.in_force.at(cgroup.id()), "") << step;
    EXPECT_EQ(status().phase, Phase::closed) << step;
  }
}

TEST_F(Lifecycle, AnUpdateThatCannotBeStagedChangesNothingUnlessItNarrows) {
  const auto sandbox = add();
  kernel.failing = {"stage"};
  EXPECT_EQ(outcome_of(sandbox->update(under("wider", "{hosts: [extra.test]}, {hosts: [more.test]}"))),
            "stage has failed");
  EXPECT_EQ(kernel.in_force.at(cgroup.id()), "first");
  EXPECT_TRUE(status().healthy);

  EXPECT_THAT(outcome_of(sandbox->update(under("narrower"))), HasSubstr("it is closed"));
  EXPECT_EQ(kernel.in_force.at(cgroup.id()), "");
  EXPECT_FALSE(status().healthy || status().worker_pid);
}

TEST_F(Lifecycle, ACommittedUpdateThatTheKernelRefusedIsUnhealthyUntilItIsInForce) {
  const auto sandbox = add();
  kernel.failing = {"activate"};
  EXPECT_EQ(outcome_of(sandbox->update(under("second"))), "activate has failed");
  EXPECT_THAT(status().problems, ElementsAre("activate has failed"));
  kernel.failing.clear();
  EXPECT_TRUE(status().healthy);
  EXPECT_EQ(kernel.in_force.at(cgroup.id()), "second");
}

TEST_F(Lifecycle, ARemovalThatFailsIsFinishedByALaterCheck) {
  const auto sandbox = add();
  kernel.failing = {"release"};
  EXPECT_EQ(outcome_of(node->remove(sandbox, true)), "release has failed");
  EXPECT_FALSE(node->empty());
  kernel.failing.clear();
  EXPECT_THAT(run_to_end(loop, node->status()).sandboxes, IsEmpty());
  run_until([&] { return node->empty(); });
  expect_nothing_left();
}

TEST_F(Lifecycle, OverlappingUpdatesApplyInOrderAndNoneIsLost) {
  const auto sandbox = add();
  SandboxSettings slow = under("slow");
  slow.run_id = "run-2";
  const std::vector outcomes{start(sandbox->update(slow)), start(sandbox->update({.labels = {{"a", "b"}}})),
                             start(sandbox->update(under("last")))};
  run_until([&] { return compilations == 2; });
  EXPECT_TRUE(status().healthy);
  EXPECT_THAT(kernel.history, ElementsAre("first"));

  allow_slow();
  for (const Outcome& outcome : outcomes) EXPECT_EQ(end_of(outcome), "done");
  EXPECT_THAT(kernel.history, ElementsAre("first", "slow", "slow", "last"));
  EXPECT_EQ(sandbox->record().settings.run_id, "run-2");
  EXPECT_EQ(sandbox->record().settings.labels.at("a"), "b");
}

TEST_F(Lifecycle, AChangeThatWaitsHoldsUpNoOtherSandbox) {
  const Outcome waiting = start(node->add(first("slow")));
  SandboxSettings other = first();
  other.cgroup = permit(bed().make_cgroup());
  EXPECT_EQ(outcome_of(node->add(other)), "done");
  EXPECT_EQ(*waiting, "");
  EXPECT_EQ(node->sandboxes().size(), 1);
  allow_slow();
  EXPECT_EQ(end_of(waiting), "done");
}

TEST_F(Lifecycle, OfTwoOverlappingAddsOfOneCgroupTheSecondIsRefused) {
  const Outcome one = start(node->add(first("slow")));
  const Outcome two = start(node->add(first()));
  run_until([&] { return compilations == 1; });
  allow_slow();
  EXPECT_EQ(end_of(one), "done");
  EXPECT_THAT(end_of(two), HasSubstr("it is already the sandbox"));
  EXPECT_EQ(kernel.in_force.at(cgroup.id()), "slow");
}

TEST_F(Lifecycle, ClosingOrRemovingCancelsTheChangesThatWait) {
  const Process workload = occupy();
  for (const bool force : {false, true}) {
    allows_slow = false;
    const auto sandbox = add();
    const std::vector outcomes{start(sandbox->update(under("slow"))),
                               start(sandbox->update(under("queued")))};
    run_until([&, before = compilations] { return compilations > before; });
    EXPECT_EQ(run_to_end(loop, node->remove(sandbox, force)), force);
    allow_slow();
    for (const Outcome& outcome : outcomes)
      EXPECT_THAT(end_of(outcome), HasSubstr("the change was not made"));
  }
  EXPECT_THAT(kernel.history, ElementsAre("first", "first"));
  expect_nothing_left();
}

TEST_F(Lifecycle, ARevocationPassesAChangeThatWaitsAndIsNotUndoneByIt) {
  const auto sandbox = add();
  SandboxSettings slow = under("slow");
  slow.secrets = {{"key", Secret("another-key-of-the-test")}};
  const Outcome waiting = start(sandbox->update(slow));
  run_until([&] { return compilations == 2; });
  EXPECT_EQ(outcome_of(sandbox->update({.secrets = {{"key", Secret()}}})), "done");
  allow_slow();
  EXPECT_THAT(end_of(waiting), HasSubstr("a secret was revoked"));
  EXPECT_TRUE(sandbox->record().settings.secrets.at("key").empty());
}

TEST_F(Lifecycle, AnAddWaitsForTheRemovalBeforeIt) {
  const auto sandbox = add();
  const pid_t worker = status().worker_pid.value();
  ::kill(worker, SIGSTOP);
  const Outcome removal = start(node->remove(sandbox, true));
  const Outcome again = start(node->add(first("second")));
  run_until([&] { return node->sandboxes().empty(); });
  EXPECT_EQ(*removal + *again, "");
  ::kill(worker, SIGCONT);
  EXPECT_EQ(end_of(removal), "done");
  EXPECT_EQ(end_of(again), "done");
  EXPECT_EQ(kernel.in_force.at(cgroup.id()), "second");
  EXPECT_TRUE(status().healthy && fs::exists(status().trust_directory / "ca.pem"));
}

TEST_F(Lifecycle, AWorkerThatDiesDuringAChangeIsReplacedByOneThatHasIt) {
  const auto sandbox = add();
  const pid_t worker = status().worker_pid.value();
  ::kill(worker, SIGSTOP);
  const Outcome update = start(sandbox->update(under("second")));
  run_until([&] { return kernel.history.size() == 2; });
  EXPECT_THAT(status().problems, ElementsAre(HasSubstr("has not yet confirmed")));
  EXPECT_EQ(*update, "");
  ::kill(worker, SIGKILL);
  EXPECT_EQ(end_of(update), "done");
  EXPECT_TRUE(status().healthy);
  EXPECT_NE(status().worker_pid.value(), worker);
}

TEST_F(Lifecycle, AChangeThatIsClosedBeforeItsWorkerAnswersStartsNoWorker) {
  const auto sandbox = add();
  const Process workload = occupy();
  const pid_t worker = status().worker_pid.value();
  ::kill(worker, SIGSTOP);
  const Outcome update = start(sandbox->update(under("second")));
  run_until([&] { return kernel.history.size() == 2; });
  const Outcome removal = start(node->remove(sandbox, false));
  run_until([&] { return kernel.in_force.at(cgroup.id()).empty(); });
  ::kill(worker, SIGKILL);
  EXPECT_THAT(end_of(update), HasSubstr("was closed meanwhile"));
  EXPECT_EQ(end_of(removal), "done");
  EXPECT_FALSE(status().worker_pid);
}

// A tracer can keep a killed process from ending, as a stalled kernel call can.
class HeldAtExit {
 public:
  explicit HeldAtExit(pid_t pid) : pid_(pid) {
    check(::ptrace(PTRACE_SEIZE, pid, 0, PTRACE_O_TRACEEXIT), "trace the worker");
  }
  HeldAtExit(const HeldAtExit&) = delete;
  HeldAtExit& operator=(const HeldAtExit&) = delete;
  ~HeldAtExit() { ::ptrace(PTRACE_DETACH, pid_, 0, 0); }
  bool is_held() const { return ::waitpid(pid_, nullptr, WNOHANG) == pid_; }
  void release() const { check(::ptrace(PTRACE_DETACH, pid_, 0, 0), "release the worker"); }

 private:
  pid_t pid_;
};

TEST_F(Lifecycle, AKilledWorkerThatIsSlowToEndDelaysOnlyItsSandbox) {
  const auto sandbox = add();
  const HeldAtExit worker(status().worker_pid.value());
  const Outcome removal = start(node->remove(sandbox, true));
  run_until([&] { return worker.is_held(); });
  SandboxSettings neighbour = first();
  neighbour.cgroup = permit(bed().make_cgroup());
  EXPECT_EQ(outcome_of(node->add(neighbour)), "done");
  EXPECT_EQ(*removal, "");
  worker.release();
  EXPECT_EQ(end_of(removal), "done");
  EXPECT_EQ(node->sandboxes().size(), 1);
}

TEST_F(Lifecycle, AKilledWorkerThatDoesNotEndFailsARemovalWhichALaterCheckFinishes) {
  const auto sandbox = add();
  const HeldAtExit worker(status().worker_pid.value());
  const Outcome removal = start(node->remove(sandbox, true));
  run_until([&] { return worker.is_held(); });
  EXPECT_THAT(end_of(removal), HasSubstr("was killed, but the kernel has not ended it"));
  EXPECT_TRUE(kernel.in_force.contains(cgroup.id()));
  worker.release();
  run_until([&] { return node->empty(); });
  expect_nothing_left();
}

TEST_F(Lifecycle, AKilledWorkerThatDoesNotEndIsReportedAndKeepsItsSuccessorInService) {
  const auto sandbox = add();
  const pid_t old = status().worker_pid.value();
  const HeldAtExit worker(old);
  // The worker exits by itself once it has drained, and the tracer holds it there.
  const Outcome first_replacement = start(sandbox->replace_worker(false));
  run_until([&] { return worker.is_held(); });
  EXPECT_EQ(end_of(first_replacement), "done");
  const pid_t successor = status().worker_pid.value();
  EXPECT_THAT(outcome_of(sandbox->replace_worker(true)), HasSubstr("the kernel has not ended it"));
  EXPECT_EQ(status().worker_pid, successor);
  EXPECT_THAT(status().problems, ElementsAre(HasSubstr("the kernel has not ended it")));
  worker.release();
  run_until([&] { return status().healthy; });
  EXPECT_EQ(outcome_of(sandbox->replace_worker(false)), "done");
}

TEST(StuckWorker, OfASandboxThatHasEndedDoesNotStopTheNextAgent) {
  Agent agent;
  const Enrolled ended = agent.add_web(kWebKey);
  const Enrolled neighbour = agent.add_web(kWebKey);
  const HeldAtExit worker(ended.status.worker_pid.value());
  agent.stop(SIGTERM);
  Cgroup::destroy(ended.cgroup.path());
  agent.start();
  EXPECT_TRUE(worker.is_held());
  EXPECT_EQ(agent.show(neighbour.name()).worker_pid, neighbour.status.worker_pid);
  EXPECT_FALSE(fs::exists(agent.files_of(ended)));
  worker.release();
}

TEST_F(Lifecycle, TheNextAgentReviewsAPolicyAsItsTenants) {
  SandboxSettings added = first();
  added.labels = {{"namespace", "acme"}};
  run_to_end(loop, node->add(added));
  node.reset();
  link.emplace(loop, core_settings(settings),
               [this](auto&&...) { return std::make_unique<FakeDatapath>(kernel); });
  node.emplace(loop, settings.node, *link, audit,
               [this](auto... job) { return compile_when_allowed(std::move(job)...); });
  run_until([&] { return compilations == 2 && status().healthy; });
  EXPECT_THAT(tenants, ElementsAre("acme", "acme"));
}

TEST_F(Lifecycle, AFrontCannotFloodTheLog) {
  std::ostringstream log;
  const auto usual = spdlog::default_logger();
  spdlog::set_default_logger(
      std::make_shared<spdlog::logger>("test", std::make_shared<spdlog::sinks::ostream_sink_st>(log)));
  Manager manager{settings, *node};
  const auto say = [&](Peer peer, const std::string& text) {
    const Secret body(encode_json(request::Log{LogLevel::error, text}));
    run_to_end(loop, answer_request(manager, peer, request::Log::kName, body));
  };
  for (int count = 0; count < 1000; ++count) say(Peer::status, std::string(4000, 'x'));
  say(Peer::watch, "another front");
  spdlog::set_default_logger(usual);
  EXPECT_THAT(log.str().size(), testing::AllOf(testing::Gt(200'000), testing::Lt(300'000)));
  EXPECT_THAT(log.str(), HasSubstr("status: log limit reached"));
  EXPECT_THAT(log.str(), HasSubstr("watch: another front"));
}

TEST_F(Lifecycle, OnlyTheControlSocketMayNameACgroupAFileOrARisk) {
  Manager manager{settings, *node};
  const auto ask = [&](Peer peer, std::string_view name, const std::string& body) {
    return refusal_of([&] { run_to_end(loop, answer_request(manager, peer, name, Secret(body))); });
  };
  const std::string order = encode_json(request::AddSandbox{first()});
  for (const Peer peer : {Peer::status, Peer::csi, Peer::watch}) {
    for (const char* name : {"add-sandbox", "update-sandbox", "remove-sandbox", "replace-worker", "bind-pod",
                             "get-node", "get-sandbox", "get-records", "no-such-request"})
      EXPECT_THAT(ask(peer, name, order), HasSubstr("may not ask"));
  }
  for (const auto& [peer, name] : std::vector<std::pair<Peer, std::string>>{{Peer::status, "get-account"},
                                                                            {Peer::csi, "get-account"},
                                                                            {Peer::csi, "change-policies"},
                                                                            {Peer::watch, "publish"},
                                                                            {Peer::status, "unpublish"}})
    EXPECT_THAT(ask(peer, name, "{}"), HasSubstr("may not ask"));
  for (const char* field : {"target", "cgroup", "acceptRisks", "secretFiles"})
    EXPECT_THAT(ask(Peer::csi, "publish", fmt::format(R"({{"{}": "/"}})", field)),
                HasSubstr("unknown field"));
  EXPECT_TRUE(node->empty());

  EXPECT_EQ(ask(Peer::control, "add-sandbox", order), "");
  EXPECT_EQ(ask(Peer::status, "get-metrics", "{}"), "");
  EXPECT_EQ(node->sandboxes().size(), 1);
}

}  // namespace
}  // namespace postern::test
