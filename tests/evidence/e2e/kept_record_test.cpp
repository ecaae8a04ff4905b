// The record through a flood, a full disk, a deleted log and a kill.
#include <sys/mount.h>

#include <csignal>

#include "agent/core/files/audit_file.hpp"
#include "agent/manager/audit/signatures.hpp"
#include "agent/manager/lifecycle/journal.hpp"
#include "common/base64.hpp"
#include "evidence/log_reader.hpp"
#include "tests/evidence/e2e/evidence.hpp"

namespace postern::test {
namespace {

class SmallDisk {
 public:
  explicit SmallDisk(fs::path folder) : folder_(std::move(folder)) {
    check(::mount("tmpfs", folder_.c_str(), "tmpfs", 0, "size=256k"), "mount {}", folder_.native());
  }
  SmallDisk(const SmallDisk&) = delete;
  SmallDisk& operator=(const SmallDisk&) = delete;
  ~SmallDisk() { ::umount2(folder_.c_str(), MNT_DETACH); }

  void fill() const { execute({{"sh", "-c", "cat /dev/zero >>" + (folder_ / "ballast").native()}}); }
  void free() const { fs::remove(folder_ / "ballast"); }

 private:
  fs::path folder_;
};

// A run that asks api.test once, and again 20 times when it is told to go on.
struct PausedRun {
  explicit PausedRun(const Call& call)
      : process(call.of(
            {"sh", "-c",
             fmt::format("curl -s https://api.test/first; echo ready; until [ -e {} ]; do sleep 0.05; "
                         "done; curl -s 'https://api.test/[1-20]'",
                         go.native())})) {
    process.await_output("ready");
  }
  Result finish() {
    replace_file(go, "", 0644);
    return process.wait();
  }
  void kill() {
    process.signal(SIGKILL);
    process.wait();
  }

  const fs::path go = bed().workspace / ("go-" + bed().make_folder().filename().native());
  Process process;
};

void sweep_runs() {
  const Result result = Call().script("true");
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(result.err, "");
}

Words run_records_of(const fs::path& log) {
  Words files;
  for (const std::string& name : list_directory(runs_beside(log))) {
    if (name.ends_with(".dsse.json")) files.push_back(runs_beside(log) / name);
  }
  return files;
}

Fields run_statement_of(const fs::path& log) {
  return flatten(from_base64(flatten(read_file(run_records_of(log).at(0)))["payload"]).value());
}

Result verify_with_runs(const KeyPair& keys, const fs::path& log) {
  return postern_says(Words{"audit", "verify", "--key", keys.known, log} + run_records_of(log));
}

std::uint64_t flows_among(const std::vector<Fields>& records) {
  std::uint64_t flows = 0;
  for (const Fields& record : records)
    flows += record.contains("count") ? std::stoull(record.at("count")) : 1;
  return flows;
}

// The log is as postern wrote it, and declares as many records as it lacks.
void expect_declared_exactly(const KeyPair& keys, const fs::path& log) {
  const Result verified = verify_with_runs(keys, log);
  EXPECT_EQ(verified.status, 0) << verified;
  EXPECT_THAT(verified.out,
              testing::AllOf(HasSubstr("INCOMPLETE"), HasSubstr("records-lost"), Not(HasSubstr("intact"))));
  std::uint64_t missing = 0;
  std::uint64_t declared = 0;
  std::uint64_t last = 0;
  read_logs({log}, [&](const AuditRecord& record) {
    missing += record.seq - std::exchange(last, record.seq) - 1;
    if (record.action == "records-lost") declared += record.count;
  });
  EXPECT_EQ(declared, missing);
}

TEST(LogBudget, KeepsANeighboursRecordsAndExactTotalsThroughAKill) {
  Agent agent({"--settings", bed().write("{auditMaxMiB: 1, auditKeep: 1}", "agent.yaml")});
  const Enrolled neighbour = agent.add_web(kWebKey);
  EXPECT_EQ(neighbour.key_seen(), kWebKey);
  agent.remove(neighbour.name());
  const Enrolled noisy = agent.add_web(kWebKey);
  rig::Wire wire = noisy.dial_api();
  // In full, these would turn the log over twice.
  constexpr int kRequests = 4000;
  const auto flood = [&] {
    for (int request = 0; request < kRequests / 2; ++request) ASSERT_EQ(get(wire, "api.test").status(), 200);
  };
  const Fields requests{
      {"sandbox.name", noisy.name()}, {"layer", "http"}, {"host", "api.test"}, {"credentials.0", "model"}};
  flood();
  await("the sums", [&] { return flows_among(records_in(agent.audit, requests)) == kRequests / 2; });
  flood();
  await("the worker's count", [&] { return agent.show(noisy.name()).counters["requests"] == kRequests; });
  agent.stop(SIGKILL);
  agent.start();
  const Enrolled later = agent.add_web(kWebKey);
  EXPECT_EQ(later.key_seen(), kWebKey);
  EXPECT_EQ(await_record(agent.audit, {{"sandbox.name", later.name()}, {"layer", "http"}})["method"], "GET");
  agent.remove(noisy.name());

  EXPECT_FALSE(fs::exists(agent.audit.native() + ".1"));
  EXPECT_EQ(records_in(agent.audit, {{"sandbox.name", neighbour.name()}, {"method", "GET"}}).size(), 1);
  EXPECT_EQ(run_records_of(agent.audit).size(), 2);
  // The kill may have met the agent at work, and then the log says so.
  if (records_in(agent.audit, {{"action", "events-damaged"}}).empty()) {
    EXPECT_EQ(flows_among(records_in(agent.audit, requests)), kRequests);
  }
  EXPECT_GE(flows_among(records_in(agent.audit, requests)), kRequests);
  expect_schema_holds(agent.audit);
}

TEST(LogBudget, HoldsARunToo) {
  const std::string script = "curl -s \"https://api.test/$(printf %0900d 0)/[1-1000]\" >/dev/null";
  const Call small{.flags = {"--audit-sandbox-mib", "1"}};
  const Call usual;
  for (const Call* call : {&small, &usual}) {
    EXPECT_EQ(call->script(script).status, 0);
    const std::vector<Fields> requests = records_in(call->audit, {{"layer", "http"}});
    EXPECT_EQ(flows_among(requests), 1000);
    EXPECT_EQ(requests.size() == 1000, call == &usual);
  }
}

TEST(FullDisk, IsDeclaredThroughRestartsAndARunRecordWaitsForRoom) {
  const KeyPair keys;
  Agent agent({"--signing-key", keys.secret});
  agent.stop(SIGTERM);
  fs::remove(agent.state / "sequence");
  const SmallDisk disk(agent.audit.parent_path());
  agent.start();
  const Enrolled sandbox = agent.add_web(kWebKey);
  disk.fill();
  for (int request = 0; request < 20; ++request) EXPECT_EQ(sandbox.key_seen(), kWebKey);
  agent.remove(sandbox.name());
  EXPECT_FALSE(agent.status().healthy);
  agent.stop(SIGKILL);
  disk.fill();
  agent.start();
  agent.stop(SIGTERM);
  agent.start();
  EXPECT_FALSE(agent.status().healthy);
  EXPECT_THAT(run_records_of(agent.audit), IsEmpty());

  disk.free();
  await("health", [&] { return agent.status().healthy; });
  EXPECT_EQ(run_statement_of(agent.audit)["predicate.destinations.0.count"], "20");
  EXPECT_THAT(read_file(agent.audit), HasSubstr(R"("action":"run-record")"));
  agent.stop(SIGTERM);
  expect_declared_exactly(keys, agent.audit);
}

TEST(FullDisk, StillLetsARunDeclareItsLossAndWriteItsRecord) {
  const KeyPair keys;
  const Call call{.flags = {"--signing-key", keys.secret}};
  const SmallDisk disk(call.audit.parent_path());
  PausedRun run(call);
  disk.fill();
  EXPECT_THAT(run.finish().err, HasSubstr("No space left"));
  EXPECT_EQ(run_statement_of(call.audit)["predicate.destinations.0.count"], "21");
  expect_declared_exactly(keys, call.audit);
}

TEST(FullDisk, ThatLeavesARunNoRoomIsMadeGoodByALaterOne) {
  const KeyPair keys;
  const Call call{.flags = {"--signing-key", keys.secret}};
  const SmallDisk disk(call.audit.parent_path());
  // It is too small to hold any room back.
  replace_file(call.audit.parent_path() / "ballast", std::string(216 << 10, 'x'), 0600);
  PausedRun run(call);
  disk.fill();
  EXPECT_THAT(run.finish().err,
              testing::ContainsRegex("lacks records [0-9]+ to [0-9]+.*run record is unwritten"));
  EXPECT_THAT(verify_with_runs(keys, call.audit).out,
              testing::AllOf(HasSubstr("no-end"), Not(HasSubstr("intact"))));
  sweep_runs();
  EXPECT_THAT(run_records_of(call.audit), IsEmpty());
  disk.free();
  sweep_runs();
  Fields statement = run_statement_of(call.audit);
  EXPECT_EQ(statement["predicate.destinations.0.count"], "21");
  EXPECT_FALSE(statement.contains("predicate.cutShort"));
  expect_declared_exactly(keys, call.audit);
}

TEST(DeletedLog, OfARunIsWrittenAgainAndSoIsAMovedFolder) {
  const KeyPair keys;
  const Call call{.flags = {"--signing-key", keys.secret}};
  PausedRun run(call);
  fs::remove(call.audit);
  fs::rename(runs_beside(call.audit), call.audit.parent_path() / "moved");
  EXPECT_THAT(run.finish().err, HasSubstr("was removed"));
  EXPECT_EQ(records_in(call.audit, {{"layer", "http"}}).size(), 21);
  EXPECT_EQ(run_records_of(call.audit).size(), 1);
  EXPECT_THAT(verify_with_runs(keys, call.audit).out, testing::StartsWith("intact"));
}

TEST(DeletedLog, WhoseFolderIsGoneTooIsReportedInFull) {
  const Call call;
  PausedRun run(call);
  remove_tree(call.audit.parent_path());
  EXPECT_THAT(run.finish().err, HasSubstr("the audit log lacks records 1 to "));
  sweep_runs();
}

TEST(MovedFolder, OfAnAgentsRunRecordsIsMadeAgain) {
  const Agent agent;
  const Enrolled sandbox = agent.add_web(kWebKey);
  fs::rename(runs_beside(agent.audit), agent.audit.parent_path() / "moved");
  agent.remove(sandbox.name());
  EXPECT_EQ(run_records_of(agent.audit).size(), 1);
  EXPECT_TRUE(agent.status().healthy);
}

TEST(KilledRun, GetsARecordFromTheNextSweepMarkedAsCutShort) {
  const KeyPair keys;
  const Call whole{.flags = {"--signing-key", keys.secret}};
  whole.script("true");
  EXPECT_FALSE(run_statement_of(whole.audit).contains("predicate.cutShort"));

  const Call call{.flags = whole.flags};
  PausedRun run(call);
  await_record(call.audit, {{"path", "/first"}});
  EXPECT_THAT(verify_with_runs(keys, call.audit).out,
              testing::AllOf(HasSubstr("no-end"), HasSubstr("INCOMPLETE")));
  run.kill();
  sweep_runs();
  Fields statement = run_statement_of(call.audit);
  EXPECT_EQ(statement["predicate.cutShort"], "true");
  EXPECT_EQ(statement["predicate.destinations.0.host"], "api.test");
  const Result verified = verify_with_runs(keys, call.audit);
  EXPECT_EQ(verified.status, 0) << verified;
  EXPECT_THAT(verified.out, testing::AllOf(HasSubstr("cut-short"), HasSubstr("INCOMPLETE")));
  expect_schema_holds(call.audit);
}

TEST(KilledRun, IsNotTakenFromALogThatWasEdited) {
  const KeyPair keys;
  const Call call{.flags = {"--signing-key", keys.secret}};
  PausedRun run(call);
  await_record(call.audit, {{"path", "/first"}});
  run.kill();
  std::string log = read_file(call.audit);
  log.replace(log.rfind("api.test"), 3, "own");
  ASSERT_TRUE(try_write_file(call.audit, log));
  sweep_runs();
  EXPECT_EQ(run_statement_of(call.audit)["predicate.destinations.0.host"], "api.test");
  EXPECT_THAT(verify_with_runs(keys, call.audit).out, HasSubstr("NOT INTACT"));
}

TEST(KilledRun, HasNothingWrittenToWhatTookItsLogsName) {
  const KeyPair keys;
  const fs::path other = bed().write("untouched\n");
  for (const bool is_symbolic : {false, true}) {
    const Call call{.flags = {"--signing-key", keys.secret}};
    PausedRun(call).kill();
    const fs::path moved = call.audit.parent_path() / "moved";
    fs::rename(call.audit, moved);
    is_symbolic ? fs::create_symlink(other, call.audit) : fs::create_hard_link(other, call.audit);
    sweep_runs();
    EXPECT_EQ(read_file(other), "untouched\n");
    EXPECT_EQ(run_statement_of(call.audit)["predicate.cutShort"], "true");
    Words verify{"audit", "verify", "--key", keys.known, moved};
    for (const std::string& name : list_directory(runs_beside(call.audit)))
      verify.push_back(runs_beside(call.audit) / name);
    EXPECT_EQ(postern_says(verify).status, 0);
  }
}

TEST(FullState, StopsNoRecordAndIsReportedUntilThereIsRoom) {
  const fs::path state = bed().make_folder();
  const fs::path log = bed().make_folder() / "audit.jsonl";
  const SmallDisk disk(state);
  EventLoop loop;
  AuditLog audit({}, "node", {.sandbox_budget = 1});
  audit.add_sink(AuditSink(log, {}));
  Journal journal(loop, audit, state / "sandbox");
  disk.fill();
  audit.continue_sequence(state / "sequence");
  audit.keep_runs(state / "runs");
  journal.identify({.id = 7, .name = "box"});
  journal.note({.action = "start", .resolved_policy = "{}"});
  for (int flow = 0; flow < 5; ++flow) journal.record_kernel_event({.port = 9}, {});
  for (const int dropped : {3, 3, 4}) journal.account_for_drops(dropped);
  EXPECT_THAT(audit.failure(), HasSubstr("cannot keep"));
  journal.note({.action = "end"});
  EXPECT_EQ(flows_among(records_in(log, {{"port", "9"}})), 5);
  EXPECT_EQ(flows_among(records_in(log, {{"action", "events-dropped"}})), 4);
  EXPECT_EQ(records_in(log, {{"action", "run-record"}}).size(), 1);
  disk.free();
  audit.tend();
  EXPECT_EQ(audit.failure(), "");
}

}  // namespace
}  // namespace postern::test
