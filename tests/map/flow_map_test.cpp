// Summing, folding and grouping.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <random>

#include "agent/evidence/map/diagram.hpp"
#include "agent/evidence/map/grouping.hpp"
#include "agent/evidence/map/map_builder.hpp"
#include "agent/evidence/map/names.hpp"
#include "agent/evidence/map/summary.hpp"

namespace postern::map {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;

class Records {
 public:
  explicit Records(const MapLimits& limits = {}) : builder_(limits) {}

  void add(std::uint64_t sandbox, std::string_view verdict, const std::string& host,
           AuditRecord record = {}) {
    const std::string name = fmt::format("box-{}", sandbox);
    record.sandbox_id = sandbox;
    if (record.sandbox.empty()) record.sandbox = name;
    if (record.layer.empty()) record.layer = "http";
    record.verdict = verdict;
    record.host = host;
    record.port = 443;
    builder_.add(record);
  }

  FlowMap finish(GroupBy by = GroupBy::automatic) {
    FlowMap map = std::move(builder_).finish();
    group(map, by);
    return map;
  }

 private:
  MapBuilder builder_;
};

const Edge& edge_to(const FlowMap& map, std::string_view label) {
  for (const Edge& edge : map.edges) {
    if (map.peers[edge.peer].label == label) return edge;
  }
  throw std::runtime_error(fmt::format("no edge to {}", label));
}

std::vector<std::string> labels_of(const std::vector<Row>& rows) {
  std::vector<std::string> labels;
  labels.reserve(rows.size());
  for (const Row& row : rows) labels.push_back(row.label);
  return labels;
}

TEST(MapNames, FamiliesAreParentDomainsAndSubnets) {
  EXPECT_EQ(family_of("a.b.cdn.example"), "cdn.example");
  EXPECT_EQ(family_of("cdn.example"), "cdn.example");
  EXPECT_EQ(family_of("www.shop.co.zz"), "shop.co.zz");
  EXPECT_EQ(family_of("printer"), "printer");
  EXPECT_EQ(family_of("192.0.2.77"), "192.0.2.0/24");
  EXPECT_EQ(family_of("2001:db8::1:2"), "2001:db8::/64");
}

TEST(MapNames, StemsLoseWhatWasGenerated) {
  EXPECT_EQ(stem_of("fix-login-7d9f8b6c5-xbkqz"), "fix-login");
  EXPECT_EQ(stem_of("worker12"), "worker");
  EXPECT_EQ(stem_of("nightly-build"), "nightly-build");
  EXPECT_EQ(stem_of("123"), "123");
}

TEST(MapNames, LongTextKeepsBothEnds) {
  EXPECT_EQ(shown("start" + std::string(9000, 'x') + "\xff.end", 20), "startxxx...x\\xff.end");
}

TEST(MapSums, CountFlowsNotRecords) {
  Records records;
  records.add(1, "allow", "a.test", {.layer = "dns"});
  records.add(1, "allow", "a.test", {.bytes_out = 1, .credentials = {"key"}});
  records.add(1, "allow", "a.test", {.action = "traffic", .bytes_out = 10});
  records.add(1, "allow", "a.test", {.bytes_out = 100, .count = 7});
  records.add(1, "maybe", "a.test");
  const FlowMap map = records.finish();
  ASSERT_EQ(map.edges.size(), 1);
  const Traffic& traffic = map.edges[0].traffic;
  EXPECT_EQ(std::tuple(traffic.volume.records, traffic.volume.count, traffic.volume.bytes_out),
            std::tuple(3, 8, 111));
  EXPECT_THAT(traffic.credentials.counts, ElementsAre(std::pair("key", 1)));
  EXPECT_EQ(map.totals.lookups, 1);
  EXPECT_THAT(notices_of(map), ElementsAre(Field(&Notice::text, HasSubstr("1 record with a verdict"))));
}

TEST(MapSums, DoNotWrapRound) {
  Records records;
  for (int twice = 0; twice < 2; ++twice)
    records.add(1, "allow", "a.test", {.bytes_out = std::uint64_t{1} << 63U});
  EXPECT_EQ(records.finish().totals.all().bytes_out, UINT64_MAX);
}

TEST(MapSamples, KeepWhatDiffersAndTheLargestUpload) {
  Records records;
  for (int round = 0; round < 100; ++round) {
    records.add(1, "allow", "a.test",
                {.path = round == 50 ? "/odd" : "/usual", .bytes_out = round == 70 ? 9000U : 10U});
  }
  const FlowMap map = records.finish();
  EXPECT_EQ(map.edges[0].traffic.samples.size(), 5);
  EXPECT_THAT(map.edges[0].traffic.samples, Contains(Field(&Sample::request, "/odd")));
  EXPECT_THAT(map.edges[0].traffic.samples,
              Contains(Field(&Sample::volume, Field(&Volume::bytes_out, 9000))));
}

TEST(MapSamples, DenialsAreTheLastToGo) {
  Records records({.sample_bytes = 2000});
  for (int host = 0; host < 50; ++host) records.add(1, "allow", fmt::format("{}.test", host));
  records.add(1, "deny", "denied.test");
  const FlowMap map = records.finish();
  for (const Edge& edge : map.edges)
    EXPECT_EQ(edge.traffic.samples.size(), edge.outcome == Outcome::deny ? 1 : 0);
}

TEST(MapFolding, AFloodCrowdsOutNoNeighbourAndNoOtherVerdict) {
  Records records({.edges = 150, .sample_bytes = 40'000});
  for (int name = 0; name < 3000; ++name)
    records.add(1, "deny", fmt::format("{}.test", name), {.count = 100});
  records.add(1, "allow", "own.example");
  for (int box = 2; box < 20; ++box) records.add(box, "allow", "usual.example");
  records.add(2, "deny", "quiet.example");
  const FlowMap map = records.finish();

  EXPECT_LE(map.edges.size(), 150);
  EXPECT_EQ(edge_to(map, "quiet.example:443").traffic.samples.size(), 1);
  EXPECT_THAT(map.top_denials, Contains(Field(&Denial::peer, edge_to(map, "quiet.example:443").peer)));
  const auto rows = labels_of(lay_out(map).peer_rows);
  EXPECT_THAT(rows, testing::IsSupersetOf({"quiet.example:443", "usual.example:443", "own.example:443"}));
  EXPECT_LT(rows.size(), 15);
  EXPECT_THAT(notices_of(map),
              ElementsAre(Field(&Notice::text, HasSubstr("Too many names to list from box-1:"))));
}

TEST(MapFolding, DecoysHideNoUploadAndNoCredential) {
  Records records;
  for (int name = 0; name < 1000; ++name) records.add(1, "allow", fmt::format("{}.cdn.test", name));
  records.add(1, "allow", "drop.cdn.test", {.bytes_out = 1 << 20});
  records.add(1, "allow", "api.example", {.credentials = {"key"}});
  const FlowMap map = records.finish();
  EXPECT_EQ(edge_to(map, "(folded) cdn.test").traffic.volume.count, 800);
  EXPECT_TRUE(edge_to(map, "drop.cdn.test:443").partial);
  EXPECT_FALSE(edge_to(map, "api.example:443").partial);
}

TEST(MapFolding, SumsStayExactWithinAnyLimits) {
  for (unsigned seed = 0; seed < 8; ++seed) {
    std::mt19937 random(seed);
    const MapLimits limits{.sandboxes = 5 + seed, .edges = 80 + 90 * seed, .sample_bytes = 9000 * seed};
    Records records(limits);
    std::map<std::tuple<std::uint64_t, std::string_view, std::string>, std::uint64_t> truth;
    std::map<std::string_view, std::uint64_t> unaccounted;
    for (int round = 0; round < 2000; ++round) {
      const std::uint64_t box = 1 + random() % 10, bytes = random() % 80'000;
      const std::string host = fmt::format("{}.{}.test", random() % 3, random() % (box * 8));
      const std::string_view verdict = kVerdictNames[random() % 3];
      records.add(box, verdict, host, {.bytes_out = bytes});
      truth[{box, verdict, host}] += bytes;
      unaccounted[verdict] += bytes;
    }
    const FlowMap map = records.finish();
    EXPECT_LE(map.edges.size(), limits.edges);
    std::size_t weight = 0;
    for (const Edge& edge : map.edges) {
      const std::string_view verdict = kVerdictNames[static_cast<std::size_t>(edge.outcome)];
      unaccounted[verdict] -= edge.traffic.volume.bytes_out;
      weight += edge.traffic.samples_weight();
      const SandboxNode& sandbox = map.sandboxes[edge.sandbox];
      if (edge.partial || sandbox.folded || map.peers[edge.peer].fold != Fold::none) continue;
      EXPECT_EQ(edge.traffic.volume.bytes_out, (truth[{sandbox.id, verdict, map.peers[edge.peer].host}]));
    }
    EXPECT_LE(weight, limits.sample_bytes);
    EXPECT_THAT(unaccounted, testing::Each(testing::Pair(testing::_, 0)));
    EXPECT_EQ(map.sandboxes.back().folded, limits.sandboxes < 10);
  }
}

TEST(MapGroups, NamesWithNothingInCommonAreGroupedByNamespace) {
  Records records;
  for (char box = 0; box < 52; ++box) {
    const std::string name{static_cast<char>('a' + box / 2), static_cast<char>('a' + box % 2)};
    records.add(box + 1, "allow", "a.test",
                {.sandbox = name, .namespace_name = box % 2 == 0 ? "even" : "odd"});
  }
  EXPECT_THAT(labels_of(lay_out(records.finish()).sandbox_rows),
              ElementsAre("namespace even", "namespace odd"));
}

TEST(MapGroups, TooManyGroupsKeepThoseWithDenials) {
  Records records;
  for (int box = 1; box < 100; ++box) {
    records.add(box, box == 99 ? "deny" : "allow", "a.test", {.node = std::to_string(box)});
  }
  const auto rows = labels_of(lay_out(records.finish(GroupBy::node)).sandbox_rows);
  EXPECT_EQ(rows.size(), 28);
  EXPECT_THAT(rows, testing::IsSupersetOf({"box-99", "Other sandboxes"}));
}

}  // namespace
}  // namespace postern::map
