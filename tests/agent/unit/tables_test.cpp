// The compiled tables, read as the kernel reads them, say what the matcher says. Unlike the test on the real
// kernel, this one can include metadata addresses, since it sends nothing.
#include "agent/manager/lifecycle/tables.hpp"

#include <gtest/gtest.h>

#include "common/policy/loader/loader.hpp"
#include "tests/support/address_policies.hpp"

namespace postern::test {
namespace {

Policy policy_of(const std::string& spec) {
  return load_policy(
      "{apiVersion: postern.dev/v1alpha1, kind: EgressPolicy, metadata: {name: p}, spec: {" + spec + "}}",
      "test", {});
}

postern_route route_of(const std::vector<TableEntry>& entries, postern_table table, const Endpoint& target) {
  for (const std::uint16_t port : {target.port, std::uint16_t{0}}) {
    const TableEntry* longest = nullptr;
    for (const TableEntry& entry : entries) {
      if (entry.table != table || entry.port != port || !entry.range.contains(target.address)) continue;
      if (longest == nullptr || entry.range.bits > longest->range.bits) longest = &entry;
    }
    if (longest != nullptr) return static_cast<postern_route>(longest->route);
  }
  return POSTERN_ROUTE_NONE;
}

TEST(Tables, AgreeWithTheMatcherAroundEverySpecialRange) {
  std::vector<Cidr> within(special_ranges().begin(), special_ranges().end());
  const SyntheticRanges synthetic;
  EXPECT_TRUE(rc::check([&] {
    const Cidr focus = within[draw_below(within.size())];
    const AddressPolicy drawn = draw_address_policy({focus, focus, within[draw_below(within.size())]});
    const Matcher matcher(policy_of(drawn.spec),
                          draw_below(2) == 0 ? std::vector<Cidr>{} : std::vector{focus});
    const bool relay = draw_below(2) == 0;
    const auto entries = compile_tables(matcher, {.relay_addresses = relay});
    for (const Endpoint& target : drawn.targets) {
      if (synthetic.v4.contains(target.address) || synthetic.v6.contains(target.address)) continue;
      RC_LOG() << drawn.spec << " at " << target.text() << "\n";
      const bool tcp = matcher.judge_address(Cidr::of(target.address), target.port, Transport::tcp).allowed();
      const bool udp = matcher.judge_address(Cidr::of(target.address), target.port, Transport::udp).allowed();
      const postern_route allowed = relay ? POSTERN_ROUTE_STEERED : POSTERN_ROUTE_DIRECT;
      RC_ASSERT(route_of(entries, POSTERN_TABLE_TCP, target) == (tcp ? allowed : POSTERN_ROUTE_NONE));
      RC_ASSERT((route_of(entries, POSTERN_TABLE_UDP, target) != POSTERN_ROUTE_NONE) == (udp && !relay));
      RC_ASSERT((route_of(entries, POSTERN_TABLE_WORKER_TCP, target) != POSTERN_ROUTE_NONE) ==
                (any_rule_may_dial(matcher, target) || (relay && tcp)));
    }
  }));
}

TEST(Tables, OpenAnUpstreamsPortAndAProxyToTheWorkerAlone) {
  const Matcher matcher(policy_of(R"(deny: [{cidrs: [10.1.0.0/16]}],
      egress: [{hosts: [a.test], upstream: "https://gateway.test:8443", allowAddresses: [10.2.0.0/16]}])"),
                        {});
  ParentProxy proxy{.host = "10.1.0.1", .port = 3128};
  const auto opens = [&](std::string_view target, postern_table table = POSTERN_TABLE_WORKER_TCP) {
    return route_of(compile_tables(matcher, {.proxy = &proxy}), table, Endpoint::parse(target, 0).value()) !=
           POSTERN_ROUTE_NONE;
  };
  EXPECT_TRUE(opens("10.2.0.1:8443"));
  EXPECT_FALSE(opens("10.2.0.1:443"));
  EXPECT_FALSE(opens("10.3.0.1:8443"));
  EXPECT_TRUE(opens("10.1.0.1:3128"));
  EXPECT_FALSE(opens("10.1.0.2:3128"));
  EXPECT_FALSE(opens("10.1.0.1:3128", POSTERN_TABLE_TCP));
  proxy.host = "proxy.test";
  EXPECT_TRUE(opens("10.1.0.2:3128"));
  EXPECT_FALSE(opens("10.1.0.2:3129"));
  EXPECT_FALSE(opens("169.254.169.254:3128"));
  EXPECT_FALSE(opens("10.1.0.2:3128", POSTERN_TABLE_TCP));
}

TEST(Tables, MetadataNeedsTheNodesConsentToo) {
  const Policy policy = policy_of(
      "egress: [{cidrs: [0.0.0.0/0], ports: [80]}, {hosts: [a.test], allowAddresses: [169.254.0.0/16]}]");
  const Address metadata = Address::parse("169.254.169.254").value();
  for (const bool consent : {false, true}) {
    const auto entries =
        compile_tables(Matcher(policy, consent ? std::vector{Cidr::of(metadata)} : std::vector<Cidr>{}), {});
    const postern_route expected = consent ? POSTERN_ROUTE_DIRECT : POSTERN_ROUTE_NONE;
    EXPECT_EQ(route_of(entries, POSTERN_TABLE_TCP, {metadata, 80}), expected);
    EXPECT_EQ(route_of(entries, POSTERN_TABLE_WORKER_TCP, {metadata, 443}), expected);
  }
}

TEST(Tables, ASyntheticAddressIsNeverDirect) {
  const auto entries = compile_tables(
      Matcher(policy_of("egress: [{cidrs: [0.0.0.0/0, 198.18.0.0/24], ports: [22, 443]}, {hosts: [a.test]}]"),
              {}),
      {});
  const Address synthetic = Address::parse("198.18.0.1").value();
  EXPECT_EQ(route_of(entries, POSTERN_TABLE_TCP, {synthetic, 443}), POSTERN_ROUTE_STEERED);
  EXPECT_EQ(route_of(entries, POSTERN_TABLE_TCP, {synthetic, 22}), POSTERN_ROUTE_NONE);
  EXPECT_EQ(route_of(entries, POSTERN_TABLE_TCP, {Address::parse("198.20.0.1").value(), 22}),
            POSTERN_ROUTE_DIRECT);
}

}  // namespace
}  // namespace postern::test
