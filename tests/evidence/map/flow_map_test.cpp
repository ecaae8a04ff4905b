// Summing, folding and grouping.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <random>

#include "evidence/map/diagram.hpp"
#include "evidence/map/grouping.hpp"
#include "evidence/map/map_builder.hpp"
#include "evidence/map/names.hpp"
#include "evidence/map/summary.hpp"

namespace postern::map {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::Pair;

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

std::vector<Sample> samples_of(const Edge& edge) {
  std::vector<Sample> samples;
  for (const Part& part : edge.traffic.parts)
    std::ranges::copy(part.samples.all(), std::back_inserter(samples));
  return samples;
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
  EXPECT_EQ(std::tuple(traffic.volume().records, traffic.volume().count, traffic.volume().bytes_out),
            std::tuple(3, 8, 111));
  EXPECT_THAT(traffic.credentials(), ElementsAre(Pair("key", 1)));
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
  for (std::uint64_t round = 0; round < 100; ++round) {
    records.add(1, "allow", "a.test",
                {.path = round == 50 ? "/odd" : "/usual", .bytes_out = round == 70 ? 1001U : 1000U});
  }
  // This sum is larger, and none of its flows need be.
  records.add(1, "allow", "a.test", {.path = "/usual", .bytes_out = 9000, .count = 10});
  const std::vector<Sample> samples = samples_of(records.finish().edges[0]);
  EXPECT_EQ(samples.size(), 5);
  EXPECT_THAT(samples, Contains(Field(&Sample::request, "/odd")));
  EXPECT_THAT(samples, Contains(Field(&Sample::bytes_out, 1001)));
}

TEST(MapSamples, ShowEachProcessAndCredential) {
  Records records;
  for (int path = 0; path < 20; ++path)
    records.add(1, "allow", "a.test", {.path = std::to_string(path), .comm = "usual"});
  records.add(1, "allow", "a.test", {.path = "0", .comm = "odd"});
  records.add(1, "allow", "a.test", {.path = "0", .comm = "usual", .credentials = {"key"}});
  EXPECT_THAT(samples_of(records.finish().edges[0]),
              testing::IsSupersetOf({Field(&Sample::process, "odd"), Field(&Sample::credentials, "key")}));
}

TEST(MapSamples, LargeUploadsAndDenialsAreTheLastToGo) {
  Records records({.sample_bytes = 2000});
  for (int host = 0; host < 100; ++host) {
    records.add(1, "allow", fmt::format("{}.test", host), {.bytes_out = host == 30 ? 100'000U : 500U});
    if (host == 60) records.add(1, "deny", "denied.test");
  }
  const FlowMap map = records.finish();
  EXPECT_EQ(samples_of(edge_to(map, "30.test:443")).size(), 1);
  EXPECT_EQ(samples_of(edge_to(map, "denied.test:443")).size(), 1);
  EXPECT_EQ(samples_of(edge_to(map, "99.test:443")).size(), 0);
}

TEST(MapSamples, HoldAnEdgesLargestUploadIfThereAreAny) {
  for (unsigned seed = 0; seed < 8; ++seed) {
    std::mt19937 random(seed);
    Records records({.sample_bytes = 3000U << seed});
    std::map<std::string, std::uint64_t> largest;
    for (int round = 0; round < 2000; ++round) {
      const std::string host = fmt::format("{}.test", random() % 30), process = std::to_string(random() % 50);
      const std::uint64_t bytes = random() % 100'000;
      records.add(1, "allow", host,
                  {.path = std::to_string(random() % 9), .comm = process, .bytes_out = bytes});
      largest[host] = std::max(largest[host], bytes);
    }
    const FlowMap map = records.finish();
    int sampled = 0;
    for (const Edge& edge : map.edges) {
      if (samples_of(edge).empty()) continue;
      ++sampled;
      EXPECT_EQ(std::ranges::max(samples_of(edge), {}, &Sample::bytes_out).bytes_out,
                largest[map.peers[edge.peer].host]);
    }
    EXPECT_GT(sampled, 0);
  }
}

TEST(MapFolding, InventedProcessesBlurNoCredentialAndNoFailure) {
  Records records;
  for (int name = 0; name < 1000; ++name) records.add(1, "allow", "a.test", {.comm = std::to_string(name)});
  records.add(1, "allow", "a.test", {.comm = "late", .bytes_out = 7, .credentials = {"key"}});
  records.add(1, "allow", "a.test", {.reason = "connect-failed", .comm = "late", .count = 3});
  const FlowMap map = records.finish();
  EXPECT_EQ(map.edges[0].traffic.parts.size(), PartLimits().whole + 3);
  std::vector<std::tuple<Stroke, std::uint64_t, std::uint64_t>> lines;
  for (const Line& line : lay_out(map).lines)
    lines.emplace_back(line.stroke, line.sums.all().count, line.sums.all().bytes_out);
  EXPECT_THAT(lines, ElementsAre(std::tuple(Stroke::allow, 1000, 0), std::tuple(Stroke::credential, 1, 7),
                                 std::tuple(Stroke::failed, 3, 0)));
  EXPECT_THAT(headlines_of(map)[2], HasSubstr("1,001 allowed, 3 failed, 0 denied"));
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
  EXPECT_EQ(edge_to(map, "quiet.example:443").traffic.parts[0].samples.all().size(), 1);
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
  EXPECT_EQ(edge_to(map, "(folded) cdn.test").traffic.volume().count, 800);
  EXPECT_TRUE(edge_to(map, "drop.cdn.test:443").partial);
  EXPECT_FALSE(edge_to(map, "api.example:443").partial);
}

TEST(MapFolding, SumsStayExactWithinAnyLimits) {
  for (unsigned seed = 0; seed < 8; ++seed) {
    std::mt19937 random(seed);
    const MapLimits limits{.sandboxes = 5 + seed,
                           .edges = 80 + 90 * seed,
                           .parts = 1000 - 90 * seed,
                           .sample_bytes = 9000 * seed};
    Records records(limits);
    std::map<std::tuple<std::uint64_t, std::string_view, std::string>, std::uint64_t> truth;
    std::map<std::string_view, std::uint64_t> unaccounted;
    std::map<std::string, std::uint64_t> uses;
    for (int round = 0; round < 2000; ++round) {
      const std::uint64_t box = 1 + random() % 10, bytes = random() % 80'000;
      const std::string host = fmt::format("{}.{}.test", random() % 3, random() % (box * 8));
      const std::string_view verdict = kVerdictNames[random() % 3];
      const std::string process = std::to_string(random() % 40), key = std::to_string(random() % 2);
      const std::uint64_t count = 1 + random() % 3;
      records.add(box, verdict, host,
                  {.comm = process, .bytes_out = bytes, .count = count, .credentials = {key}});
      uses[key] += count;
      truth[{box, verdict, host}] += bytes;
      unaccounted[verdict] += bytes;
    }
    const FlowMap map = records.finish();
    EXPECT_LE(map.edges.size(), limits.edges);
    std::size_t weight = 0, parts = 0;
    for (const Edge& edge : map.edges) {
      const std::string_view verdict = kVerdictNames[static_cast<std::size_t>(edge.outcome)];
      unaccounted[verdict] -= edge.traffic.volume().bytes_out;
      parts += edge.traffic.parts.size();
      for (const Sample& sample : samples_of(edge)) weight += sample.weight();
      for (const auto& [name, count] : edge.traffic.credentials()) uses[std::string(name)] -= count;
      const SandboxNode& sandbox = map.sandboxes[edge.sandbox];
      if (edge.partial || sandbox.folded || map.peers[edge.peer].fold != Fold::none) continue;
      EXPECT_EQ(edge.traffic.volume().bytes_out, (truth[{sandbox.id, verdict, map.peers[edge.peer].host}]));
    }
    EXPECT_LE(weight, limits.sample_bytes);
    EXPECT_LE(parts, limits.parts);
    EXPECT_THAT(unaccounted, testing::Each(Pair(testing::_, 0)));
    EXPECT_THAT(uses, testing::Each(Pair(testing::_, 0)));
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
