// Which records a report takes, and their sums.
#include "agent/manager/audit/tally.hpp"
#include "evidence/flow_table.hpp"
#include "evidence/record_filter.hpp"
#include "tests/evidence/unit/scratch_log.hpp"

namespace postern {
namespace {

TEST(Filter, MatchesOneValueOfEachList) {
  const AuditRecord record{.time = "2026-01-31T09:30:00.000000Z",
                           .sandbox_id = 7,
                           .sandbox = "job-1",
                           .namespace_name = "team",
                           .run_id = "r9",
                           .verdict = "allow",
                           .host = "a.b.test",
                           .address = "10.1.2.3",
                           .credentials = {"model"}};
  const auto passes = [&](const std::function<void(RecordFilter&)>& set) {
    RecordFilter filter;
    set(filter);
    return filter.passes(record);
  };
  for (const auto& [name, wanted] : std::map<std::string, bool>{{"job-1", true},
                                                                {"team/job-1", true},
                                                                {"7", true},
                                                                {"r9", true},
                                                                {"job-*", true},
                                                                {"job", false},
                                                                {"other/job-1", false}}) {
    EXPECT_EQ(passes([&](RecordFilter& filter) { filter.sandboxes = {"none", name}; }), wanted) << name;
  }
  for (const auto& [host, wanted] : std::map<std::string, bool>{{"A.B.test.", true},
                                                                {"*.b.test", true},
                                                                {"**.test", true},
                                                                {"10.0.0.0/8", true},
                                                                {"*.test", false},
                                                                {"10.1.2.4", false}}) {
    EXPECT_EQ(passes([&](RecordFilter& filter) { filter.add_host(host); }), wanted) << host;
  }
  EXPECT_TRUE(passes([&](RecordFilter& filter) {
    filter.credentials = {"model"}, filter.namespaces = {"team"}, filter.since = record.time;
  }));
  EXPECT_FALSE(
      passes([](RecordFilter& filter) { filter.credentials = {"model"}, filter.add_verdict("deny"); }));
  EXPECT_FALSE(passes([&](RecordFilter& filter) { filter.until = record.time; }));
  EXPECT_THROW(RecordFilter().add_host("https://a.test"), Error);
  EXPECT_THROW(RecordFilter().add_verdict("denied"), Error);
}

TEST(Filter, ReadsTimesAndAges) {
  const std::chrono::system_clock::time_point now(std::chrono::hours(48));
  EXPECT_EQ(read_moment("1h30m", now), "1970-01-02T22:30:00.000000Z");
  EXPECT_EQ(read_moment("2026-01-31", now), "2026-01-31T00:00:00.000000Z");
  EXPECT_EQ(read_moment("2026-01-31T09:30:01.25-01:30", now), "2026-01-31T11:00:01.250000Z");
  for (const char* bad : {"", "yesterday", "15", "2026-02-30", "2026-01-31T25:00"})
    EXPECT_THROW(read_moment(bad, now), Error) << bad;
}

TEST(Sums, OfANoisySandboxAreFoldedAndStayExact) {
  FlowTable table;
  Tally tally({});
  constexpr std::uint64_t kHosts = FlowTable::kMaxRowsEach + 50;
  for (std::uint64_t number = 0; number < kHosts; ++number) {
    const std::string host = fmt::format("n{}.test", number);
    table.take({.sandbox_id = 1, .layer = "tls", .verdict = "allow", .host = host, .bytes_out = 3});
    tally.add({.layer = Layer::tls, .verdict = Verdict::allow, .host = host, .bytes_out = 3});
  }
  table.take({.sandbox_id = 2,
              .layer = "dns",
              .verdict = "deny",
              .reason = "host-not-allowed",
              .host = "quiet.test"});
  tally.add({.layer = Layer::dns, .host = "quiet.test"});
  std::uint64_t in_table = 0;
  std::uint64_t in_tally = 0;
  for (const FlowRow* row : table.rows()) in_table += row->bytes_out;
  for (const TallyRow& row : tally.rows()) in_tally += row.bytes_out;
  EXPECT_EQ(in_table, 3 * kHosts);
  EXPECT_EQ(in_tally, 3 * kHosts);
  EXPECT_EQ(table.folded(), 50);
  EXPECT_EQ(table.rows().back()->destination, "quiet.test");
  EXPECT_EQ(tally.rows().size(), Tally::kMaxRows + 2);
  EXPECT_EQ(tally.rows().back().key.host.text(), "quiet.test");
}

}  // namespace
}  // namespace postern
