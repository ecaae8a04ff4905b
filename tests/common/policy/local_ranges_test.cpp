// Global ranges that a node takes for private.
#include <gmock/gmock.h>

#include "common/policy/address_guard.hpp"
#include "common/policy/requests/matcher.hpp"

namespace postern {
namespace {

std::vector<Cidr> parsed_ranges(std::initializer_list<const char*> texts) {
  std::vector<Cidr> ranges;
  for (const char* text : texts) ranges.push_back(Cidr::parse(text).value());
  return ranges;
}

TEST(LocalRanges, AreJoinedExactlyAndPrivateOnesDropped) {
  const auto given =
      parsed_ranges({"2600:1:0:3::/64", "2600:1:0:1::/64", "2600:1::/64", "2600:1:0:2::/64",
                     "2600:1:0:2::/80", "2600:1:0:5::/64", "2600:1:0:6::/64", "10.0.0.0/8", "fd00::/48"});
  EXPECT_EQ(as_local_ranges(given), parsed_ranges({"2600:1::/62", "2600:1:0:5::/64", "2600:1:0:6::/64"}));
}

TEST(LocalRanges, ChangeOnlyWhatWasGlobal) {
  const auto reason = [](const std::vector<Cidr>& local, const char* address) {
    return Matcher({}, {}, as_local_ranges(local))
        .judge_resolved({}, Cidr::parse(address).value(), 443)
        .reason;
  };
  const auto cluster = parsed_ranges({"34.118.224.0/20", "2600:1::/64"});
  for (const char* address : {"34.118.239.255", "64:ff9b::34.118.224.1", "2600:1::1"}) {
    EXPECT_EQ(reason(cluster, address), Reason::private_address) << address;
    EXPECT_EQ(reason({}, address), Reason::allowed) << address;
  }
  for (const char* address : {"34.118.240.0", "2600:1:0:1::1"})
    EXPECT_EQ(reason(cluster, address), Reason::allowed);
  const auto everything = parsed_ranges({"0.0.0.0/0", "::/0"});
  for (const char* address : {"8.8.8.8", "2600:1::1"})
    EXPECT_EQ(reason(everything, address), Reason::private_address);
  EXPECT_EQ(reason(everything, "169.254.169.254"), Reason::metadata_address);
}

TEST(LocalRanges, AreNotOpenedByLearnMode) {
  const Matcher matcher({.mode = Mode::learn}, {}, parsed_ranges({"34.118.224.0/20"}));
  EXPECT_FALSE(matcher.judge_address(Cidr::parse("34.118.224.1").value(), 443, Transport::tcp).allowed());
  EXPECT_TRUE(matcher.judge_address(Cidr::parse("34.118.240.1").value(), 443, Transport::tcp).allowed());
}

}  // namespace
}  // namespace postern
