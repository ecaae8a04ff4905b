// A sandbox's share of the log, and how long run records stay.
#include "agent/manager/audit/budget.hpp"

#include "evidence/log_reader.hpp"
#include "tests/evidence/unit/scratch_log.hpp"

namespace postern {
namespace {

using namespace std::chrono_literals;

struct Budgets : ScratchLog {
  std::unique_ptr<AuditLog> open_with(std::uint64_t budget) const {
    auto audit =
        std::make_unique<AuditLog>(std::vector<Descriptor>{}, "node", AuditOptions{.sandbox_budget = budget});
    audit->add_sink(AuditSink(log, {}));
    return audit;
  }

  static FlowEvent request(std::string_view host, std::string_view path = "/") {
    return {.time = std::chrono::system_clock::now(),
            .layer = Layer::http,
            .verdict = Verdict::allow,
            .action = Action::inspect,
            .reason = Reason::allowed,
            .rule = "api",
            .host = host,
            .port = 443,
            .method = "GET",
            .path = path,
            .credentials = "model",
            .bytes_out = 3,
            .bytes_in = 5};
  }

  // Over the log's records.
  std::uint64_t sum_of(const std::function<std::uint64_t(const AuditRecord&)>& value) const {
    std::uint64_t sum = 0;
    read_logs({log}, [&](const AuditRecord& record) { sum += value(record); });
    return sum;
  }

  const Subject box{
      .id = 7, .name = "box", .policy_name = "policy", .policy_digest = "sha256:" + std::string(64, '0')};
};

TEST_F(Budgets, ByDefaultHoldALargeInstallInFull) {
  const auto audit = open_with(AuditOptions().sandbox_budget);
  Budget budget(*audit, folder);
  // A listing and an archive for each of 5,000 packages.
  for (int turn = 0; turn < 10'000; ++turn)
    budget.write(box,
                 request("packages.test", "/@scope/a-package-with-a-long-name/-/a-package-10.20.30.tgz"));
  EXPECT_FALSE(budget.has_sums());
}

TEST_F(Budgets, BoundTheLogAndKeepTotalsExactThroughARestart) {
  constexpr std::uint64_t kFlows = 20'000;
  const auto audit = open_with(64 << 10);
  for (int life = 0; life < 2; ++life) {
    Budget budget(*audit, folder);
    for (std::uint64_t flow = 0; flow < kFlows / 2; ++flow)
      budget.write(box, request(flow % 2 == 0 ? "main.test" : fmt::format("h{}.test", flow)));
    ASSERT_TRUE(budget.save());
  }
  Budget(*audit, folder).write_sums(box, true);
  EXPECT_FALSE(Budget(*audit, folder).has_sums());
  EXPECT_LT(fs::file_size(log), 400 << 10);
  EXPECT_EQ(sum_of([](const AuditRecord& r) { return r.rule == "api" ? r.occurrences() : 0; }), kFlows);
  EXPECT_EQ(sum_of([](const AuditRecord& r) { return r.credentials.size() * r.occurrences(); }), kFlows);
  EXPECT_EQ(sum_of([](const AuditRecord& r) { return r.host == "main.test" ? r.occurrences() : 0; }),
            kFlows / 2);
  EXPECT_EQ(sum_of([](const AuditRecord& r) { return r.bytes_out; }), 3 * kFlows);
  EXPECT_EQ(audit->totals().bytes_in, 5 * kFlows);
}

TEST_F(Budgets, BoundTheSumsWhateverAWorkerReports) {
  const auto audit = open_with(1);
  Budget budget(*audit, folder);
  for (int flow = 0; flow < 5000; ++flow) {
    const std::string name = std::to_string(flow);
    FlowEvent event = request(name);
    event.rule = name;
    event.reason = static_cast<Reason>(flow);
    budget.write(box, event);
  }
  budget.write_sums(box, true);
  EXPECT_LT(lines().size(), 500);
  EXPECT_EQ(sum_of([](const AuditRecord& r) { return r.occurrences(); }), 5000);
}

TEST_F(Budgets, KeepADestinationWhateverModelsWereNamed) {
  const auto audit = open_with(1);
  Budget budget(*audit, folder);
  for (int flow = 0; flow < 1000; ++flow) {
    const std::string name = std::to_string(flow);
    FlowEvent event = request("model.test");
    event.model = name;
    budget.write(box, event);
  }
  budget.write(box, request("upload.test"));
  budget.write_sums(box, true);
  EXPECT_EQ(sum_of([](const AuditRecord& r) { return r.host == "upload.test" ? r.occurrences() : 0; }), 1);
}

TEST_F(Budgets, CoverIncidentsApartFromFlowsAndNeverDelayAStep) {
  const auto audit = open_with(64 << 10);
  Budget budget(*audit, folder);
  for (int flow = 0; flow < 1000; ++flow) budget.write(box, request("a.test"));
  budget.write(box, Note{.action = "risk"});
  for (int turn = 0; turn < 1000; ++turn)
    budget.write(box, Note{.action = "events-dropped", .detail = std::to_string(turn), .count = 2});
  budget.write(box, Note{.action = "close"});
  audit->flush();
  EXPECT_EQ(sum_of([](const AuditRecord& r) { return r.action == "risk" || r.action == "close"; }), 2);
  budget.write_sums(box, true);
  EXPECT_LT(sum_of([](const AuditRecord& r) { return r.action == "events-dropped"; }), 100);
  EXPECT_EQ(sum_of([](const AuditRecord& r) { return r.action == "events-dropped" ? r.count : 0; }), 2000);
}

TEST(Allowances, ComeBackInAnHourAndLetSumsOverdraw) {
  Allowance allowance(1000);
  const auto now = Allowance::Clock::now();
  allowance.spend(1200);
  EXPECT_FALSE(allowance.covers_record(now));
  EXPECT_TRUE(allowance.covers_sums(now));
  allowance.spend(300);
  EXPECT_FALSE(allowance.covers_sums(now));
  EXPECT_FALSE(allowance.covers_record(now + 29min));
  EXPECT_TRUE(allowance.covers_record(now + 31min));
  EXPECT_TRUE(allowance.covers_record(now + 100h));
  allowance.spend(1001);
  EXPECT_FALSE(allowance.covers_record(now + 100h));
}

TEST_F(Budgets, RunRecordsOutlastRotationAndGoByTheirOwnRetention) {
  RunFolder runs{.log = log, .owner = ::geteuid()};
  const auto save = [&](const std::string& name, int days) {
    runs.save("new.dsse.json", std::string(64 << 10, 'x'));
    fs::rename(runs.path() / "new.dsse.json", runs.path() / name);
    fs::last_write_time(runs.path() / name, fs::file_time_type::clock::now() - std::chrono::days(days));
  };
  for (const int days : {1, 2, 3, 40}) save(fmt::format("{}.dsse.json", days), days);
  save("notes.txt", 50);
  record(*open({.max_bytes = 2000, .keep = 1}), 30);
  runs.prune();
  EXPECT_EQ(list_directory(runs.path()).size(), 5);
  runs.retention.max_age = std::chrono::days(30);
  runs.prune();
  EXPECT_EQ(list_directory(runs.path()).size(), 4);
  runs.retention.max_bytes = 160 << 10;
  runs.prune();
  EXPECT_THAT(list_directory(runs.path()),
              testing::UnorderedElementsAre("1.dsse.json", "2.dsse.json", "notes.txt"));
}

}  // namespace
}  // namespace postern
