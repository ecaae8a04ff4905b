#include "common/address.hpp"

#include <algorithm>

#include "common/policy/address_guard.hpp"
#include "common/policy/host.hpp"
#include "tests/common/policy/policy_text.hpp"

namespace postern {
namespace {

TEST(Address, HoldsMappedAndPlainIpv4Alike) {
  EXPECT_EQ(Address::parse("10.1.2.3"), Address::parse("::ffff:10.1.2.3"));
  EXPECT_EQ(Address::parse("::FFFF:a01:203")->text(), "10.1.2.3");
  EXPECT_EQ(Address::parse("2001:DB8:0::1")->text(), "2001:db8::1");
  EXPECT_FALSE(Address::parse("::10.1.2.3")->is_v4());
}

TEST(Address, RefusesLooseForms) {
  for (const char* text :
       {"", "127.1", "0x7f.0.0.1", "010.0.0.1", "2130706433", "1.2.3.4 ", "fe80::1%lo", "[::1]"}) {
    EXPECT_FALSE(Address::parse(text)) << text;
  }
  EXPECT_FALSE(Address::parse(std::string_view("1.2.3.4\0x", 9)));
}

TEST(Address, KnowsLoopback) {
  for (const char* text : {"127.0.0.1", "127.255.0.9", "::1"})
    EXPECT_TRUE(cidr(text).base.is_loopback()) << text;
  for (const char* text : {"128.0.0.1", "::", "::127.0.0.1"})
    EXPECT_FALSE(cidr(text).base.is_loopback()) << text;
}

TEST(Cidr, ParsesAndPrints) {
  EXPECT_EQ(cidr("10.0.0.0/8").bits, 104);
  EXPECT_EQ(cidr("10.0.0.1").text(), "10.0.0.1/32");
  EXPECT_EQ(cidr("::ffff:10.0.0.0/104").text(), "10.0.0.0/8");
  EXPECT_EQ(cidr("::/0").text(), "::/0");
  for (const char* text :
       {"10.0.0.1/8", "10.0.0.0/33", "::/129", "10.0.0.0/", "10.0.0.0/-8", "/8", "10.0.0.0/8/8"}) {
    EXPECT_FALSE(Cidr::parse(text)) << text;
  }
}

TEST(Cidr, HoldsOnlyNarrowerRangesOfItsOwnFamily) {
  EXPECT_TRUE(cidr("172.16.0.0/12").contains(cidr("172.31.255.255")));
  EXPECT_FALSE(cidr("172.16.0.0/12").contains(cidr("172.32.0.0")));
  EXPECT_FALSE(cidr("10.0.0.0/16").contains(cidr("10.0.0.0/8")));
  EXPECT_FALSE(cidr("::/0").contains(cidr("10.0.0.1")));
  EXPECT_FALSE(cidr("0.0.0.0/0").contains(cidr("::1")));
}

TEST(Endpoint, ParsesEachFormAndSurvivesASockaddr) {
  for (const auto& [text, printed] : Cases{{"10.0.0.1", "10.0.0.1:53"},
                                           {"10.0.0.1:8", "10.0.0.1:8"},
                                           {"::1", "[::1]:53"},
                                           {"[::1]", "[::1]:53"},
                                           {"[::1]:65535", "[::1]:65535"}}) {
    const Endpoint endpoint = Endpoint::parse(text, 53).value();
    EXPECT_EQ(endpoint.text(), printed);
    sockaddr_storage storage{};
    endpoint.to_sockaddr(storage);
    EXPECT_EQ(storage.ss_family, endpoint.address.is_v4() ? AF_INET : AF_INET6);
    EXPECT_EQ(Endpoint::from_sockaddr(storage), endpoint);
  }
  for (const char* text : {"", "[", "10.0.0.1:", "10.0.0.1:0", "10.0.0.1:65536", "a.test:53", "[::1]53"}) {
    EXPECT_FALSE(Endpoint::parse(text, 53)) << text;
  }
  EXPECT_FALSE(Endpoint::from_sockaddr({.ss_family = AF_UNIX}));
}

void expect_reach(Reach reach, std::initializer_list<const char*> ranges) {
  for (const char* text : ranges) EXPECT_EQ(reach_of(cidr(text)), reach) << text;
}

TEST(AddressGuard, ClassesPlainAddresses) {
  expect_reach(Reach::global, {"1.0.0.0", "100.63.255.255", "100.128.0.0", "172.32.0.0", "198.20.0.0",
                               "223.255.255.255", "2001:200::", "2600::1", "0.0.0.0/0"});
  expect_reach(Reach::local, {"10.0.0.1", "100.64.0.0", "127.0.0.1", "172.31.255.255", "192.168.1.1",
                              "198.19.0.1", "203.0.113.1", "240.0.0.1", "::1", "fc00::1", "fec0::1", "100::1",
                              "4000::", "2001:db8::1", "3fff::1", "::ffff:10.0.0.1"});
  expect_reach(Reach::metadata,
               {"169.254.169.254", "169.254.0.0/16", "100.100.100.200", "168.63.129.16", "192.0.0.192",
                "fe80::1", "fd00:ec2::254", "fd20:ce::254", "::ffff:169.254.1.1"});
  expect_reach(Reach::never,
               {"0.0.0.0", "0.1.2.3", "224.0.0.1", "239.0.0.1", "255.255.255.255", "::", "ff02::1"});
}

TEST(AddressGuard, SeesIpv4InsideIpv6) {
  expect_reach(Reach::global, {"64:ff9b::1.2.3.4"});
  expect_reach(Reach::local,
               {"64:ff9b::10.0.0.1", "64:ff9b::127.0.0.1", "64:ff9b:1::1.2.3.4", "2002:a00:1::1"});
  expect_reach(Reach::metadata,
               {"64:ff9b::169.254.169.254", "64:ff9b::168.63.129.16", "64:ff9b:1::169.254.169.254",
                "2002:a9fe:a9fe::1", "2001:0:102:304::5601:5601"});
  expect_reach(Reach::never, {"64:ff9b::", "64:ff9b::224.0.0.1", "::169.254.169.254", "::ffff:0:10.0.0.1"});
}

TEST(AddressGuard, ListsEachRangeOnceAndInCanonicalForm) {
  for (const Cidr& range : special_ranges()) {
    EXPECT_EQ(Cidr::parse(range.text()), range) << range.text();
    EXPECT_EQ(std::ranges::count(special_ranges(), range), 1) << range.text();
  }
  EXPECT_EQ(reach_of(SyntheticRanges{}.v4), Reach::local);
  EXPECT_EQ(reach_of(SyntheticRanges{}.v6), Reach::local);
}

TEST(Host, IsLowerCaseWithNoFinalDot) {
  EXPECT_EQ(normalize_host("API.Example.TEST."), "api.example.test");
  EXPECT_EQ(normalize_host("_srv.xn--bcher-kva.test"), "_srv.xn--bcher-kva.test");
  EXPECT_EQ(normalize_host("1.2.3.4.test"), "1.2.3.4.test");
  EXPECT_EQ(normalize_host("db"), "db");
}

TEST(Host, RefusesWhatIsNoName) {
  for (const char* text :
       {"", ".", "a..test", ".a.test", "a.test..", "a.test:443", "a b.test", "*.test", "u@a.test", "a.test/",
        "b\xc3\xbc.test", "a\\.test", "10.0.0.1", "127.1", "0X7F000001", "[::1]"}) {
    EXPECT_FALSE(normalize_host(text)) << text;
  }
  EXPECT_FALSE(normalize_host(std::string_view("a.test\0.b.test", 14)));
}

TEST(Host, KeepsTheLengthLimitsOfDns) {
  const std::string label(63, 'a');
  const std::string longest = label + "." + label + "." + label + "." + label.substr(2);
  EXPECT_EQ(normalize_host(longest + "."), longest);
  EXPECT_FALSE(normalize_host(longest + "a"));
  EXPECT_FALSE(normalize_host(label + "a.test"));
}

}  // namespace
}  // namespace postern
