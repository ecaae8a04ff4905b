#include "common/policy/requests/matcher.hpp"

#include "common/policy/requests/path.hpp"
#include "tests/common/policy/policy_text.hpp"

namespace postern {
namespace {

Matcher matcher(const std::string& fields, std::vector<Cidr> node_allowed = {}) {
  return {load_spec(fields), std::move(node_allowed)};
}

std::string verdict(const Decision& decision) {
  return reason_name(decision.reason);
}

void expect_paths(const Matcher& m, const char* wanted, std::initializer_list<std::string> paths) {
  for (const std::string& path : paths) {
    EXPECT_EQ(verdict(m.judge_request("a.test", 443, "GET", path)), wanted) << path;
  }
}

std::string dial(const Matcher& m, const char* address, std::uint16_t port = 80) {
  return verdict(m.judge_address(cidr(address), port, Transport::tcp));
}

TEST(Matcher, AnEmptyPolicyDeniesEverything) {
  const Matcher m = matcher("");
  EXPECT_EQ(verdict(m.judge_name("a.test")), "host-not-allowed");
  EXPECT_EQ(verdict(m.judge_connection("a.test", 443)), "host-not-allowed");
  EXPECT_EQ(verdict(m.judge_request("a.test", 443, "GET", "/")), "host-not-allowed");
  EXPECT_EQ(dial(m, "1.2.3.4"), "address-not-allowed");
  EXPECT_EQ(verdict(m.judge_inbound(cidr("1.2.3.4"), 80)), "inbound-not-allowed");
}

TEST(Matcher, WildcardsTakeWholeLabelsAndNotTheDomainItself) {
  const Matcher m = matcher("egress: [{hosts: ['*.one.test', '**.many.test']}, {hosts: [www.one.test]}]");
  for (const char* host : {"a.one.test", "a.many.test", "a.b.many.test"}) {
    EXPECT_TRUE(m.judge_name(host).allowed() && m.judge_name(host).wildcard) << host;
  }
  for (const char* host :
       {"one.test", "a.b.one.test", "many.test", "a.xmany.test", "a.many.test.x", "test"}) {
    EXPECT_FALSE(m.judge_name(host).allowed()) << host;
  }
  EXPECT_FALSE(m.judge_name("www.one.test").wildcard);
  EXPECT_EQ(m.judge_connection("www.one.test", 443).rule_name, "egress[0]");
}

TEST(Matcher, ANameResolvesOnlyIfSomeConnectionToItIsAllowed) {
  const Matcher m = matcher(
      "egress: [{hosts: ['*.test'], ports: [443, 8443]}], deny: [{hosts: [all.test]},"
      "{name: both, hosts: [both.test], ports: [443, 8443]}, {hosts: [half.test], ports: [443]}]");
  EXPECT_EQ(verdict(m.judge_name("all.test")), "denied-by-rule");
  EXPECT_EQ(m.judge_name("both.test").rule_name, "both");
  EXPECT_EQ(verdict(m.judge_name("both.test")), "denied-by-rule");
  EXPECT_EQ(verdict(m.judge_name("half.test")), "allowed");
  EXPECT_EQ(verdict(m.judge_connection("half.test", 443)), "denied-by-rule");
  EXPECT_EQ(verdict(m.judge_connection("half.test", 8443)), "allowed");
  EXPECT_EQ(verdict(m.judge_connection("half.test", 80)), "port-not-allowed");
}

TEST(Matcher, InspectsIfAnyEntryForTheHostAndPortNeedsRequests) {
  const Matcher m = matcher(
      "egress: [{hosts: ['*.test'], ports: [443, 8443]}, {hosts: [rule.test], http: [{methods: [GET]}]},"
      "{hosts: [asked.test], inspect: true}, {hosts: [plain.test], protocol: http}],"
      "deny: [{hosts: [deny.test], http: [{methods: [PUT]}]}]");
  for (const char* host : {"rule.test", "asked.test", "deny.test"}) {
    EXPECT_TRUE(m.judge_connection(host, 443).inspect) << host;
  }
  EXPECT_TRUE(m.judge_connection("plain.test", 80).inspect);
  EXPECT_FALSE(m.judge_connection("plain.test", 443).inspect);
  EXPECT_FALSE(m.judge_connection("rule.test", 8443).inspect);
}

TEST(Matcher, ARequestTakesTheFirstRuleThatMatchesInFull) {
  const Matcher m = matcher(
      "egress: [{name: write, hosts: [a.test], http: [{methods: [POST], paths: [/v1]}]},"
      "{name: read, hosts: ['*.test'], http: [{methods: [GET, DELETE]}]}],"
      "deny: [{hosts: [a.test], http: [{methods: [DELETE]}]}]");
  EXPECT_EQ(m.judge_request("a.test", 443, "POST", "/v1").rule, m.policy().egress.data());
  EXPECT_EQ(m.judge_request("a.test", 443, "GET", "/v1").rule_name, "read");
  EXPECT_EQ(verdict(m.judge_request("a.test", 443, "POST", "/v2")), "request-not-allowed");
  EXPECT_EQ(verdict(m.judge_request("a.test", 443, "get", "/v1")), "request-not-allowed");
  EXPECT_EQ(verdict(m.judge_request("a.test", 443, "delete", "/v1")), "denied-by-rule");
  EXPECT_EQ(verdict(m.judge_request("b.test", 443, "DELETE", "/v1")), "allowed");
}

TEST(Matcher, ARequestDenialRefusesRawTcpThatItCannotSeeInto) {
  Policy policy = load_spec("egress: [{hosts: [a.test, b.test], ports: [22], protocol: tcp}]");
  policy.deny.push_back({.name = "blind", .hosts = {"a.test"}, .http = {{.methods = {"PUT"}}}});
  const Matcher m(policy, {});
  EXPECT_EQ(verdict(m.judge_connection("a.test", 22)), "denied-by-rule");
  EXPECT_EQ(verdict(m.judge_connection("b.test", 22)), "allowed");
}

TEST(Paths, StarStaysWithinASegment) {
  const Matcher m =
      matcher("egress: [{hosts: [a.test], http: [{paths: ['/one/*/x', '/all/**', '/f/*.png']}]}]");
  expect_paths(m, "allowed",
               {"/one/a/x", "/all/", "/all/a/b/", "/f/a.b.png", "/%6fne/a/x", "/all/a..b/.git", "/all/a;v=1",
                "/all/100%25", "/all/%e2%82%ac", "/all/@scope%2fpkg"});
  expect_paths(m, "request-not-allowed",
               {"/one/a/b/x", "/one/a/x/", "/all", "/allx", "/ALL/a", "/f/a/b.png"});
}

TEST(Paths, OneThatAnOriginCouldReadDifferentlyDoesNotPassAnAllow) {
  const Matcher m = matcher("egress: [{hosts: [a.test], http: [{paths: ['/ok/**', '/one/*', '/*.png']}]}]");
  expect_paths(m, "ambiguous-path",
               {"/ok/../admin",
                "/ok/..%2fadmin",
                "/ok/%2e%2E/admin",
                "/ok/.%2e",
                "/ok/./a",
                "/ok/..;x/admin",
                "/ok/..%3b/admin",
                "/ok/..%20/admin",
                "/ok/..\\admin",
                "/ok/..%5cadmin",
                "/ok/%252e%252e/admin",
                "/ok/%25%32%65",
                "/ok//a",
                "/ok/;/a",
                "/ok/a%00",
                "/ok/a%0d%0a",
                "/ok/a\t",
                "/ok/%c0%ae%c0%ae/admin",
                "/ok/%e0%80%ae",
                "/ok/%ef%bc%8e%ef%bc%8e/admin",
                "/ok/%u002e",
                "/ok/%2",
                "/ok/a#b",
                "*",
                "",
                "/one/a%2fb",
                "/ok%2fa",
                "/admin;.png",
                "/admin%3f.png",
                "/admin%23.png"});
}

TEST(Paths, NoSpellingGetsRoundADeny) {
  const Matcher m = matcher(
      "egress: [{hosts: [a.test]}], deny: [{hosts: [a.test], http: [{paths: [/admin, '/keys/**', /a%2fb, "
      "/dir/]}]}]");
  expect_paths(m, "allowed", {"/", "/administrator", "/x/admin", "/@scope%2fpkg"});
  expect_paths(m, "denied-by-rule",
               {"/admin", "/%61dmin", "/ADMIN", "/admin/", "/keys/a%2fb", "/a%2Fb", "/dir"});
  expect_paths(
      m, "ambiguous-path",
      {"//admin", "/x/../admin", "/admin;x", "/keys;x/a", "/keys%2fa", "/admin%2f", "/admin%3f", "/a/b"});
}

TEST(Paths, AreNotJudgedWhereNoConditionDependsOnThem) {
  const Matcher m = matcher("egress: [{hosts: [a.test], http: [{methods: [GET]}, {paths: [/x]}]}]");
  expect_paths(m, "allowed", {"/@scope%2fpkg", "/a/../b", "//a", "/%"});
}

TEST(Paths, AnAmbiguousOneDoesNotFallThroughToAWiderRule) {
  const Matcher m = matcher("egress: [{hosts: [a.test], http: [{paths: ['/api/*']}]}, {hosts: [a.test]}]");
  expect_paths(m, "allowed", {"/api/a", "/other%2fa"});
  expect_paths(m, "ambiguous-path", {"/api/a%2fb", "/x/../api/a"});
}

TEST(Paths, ManyStarsAndALongPathStillGetAVerdict) {
  std::string pattern = "/";
  while (pattern.size() + 6 < kMaxPathPattern) pattern += "**a*a";
  const PathPattern stars(pattern + "b", PathPattern::Purpose::allow);
  const std::string path = "/" + std::string(2000, 'a');
  EXPECT_EQ(stars.match(RequestPath(path)), Match::no);
  EXPECT_EQ(stars.match(RequestPath(path + "b")), Match::yes);
  EXPECT_THROW(PathPattern(path, PathPattern::Purpose::allow), Error);
}

TEST(Addresses, ARangeCoversPrivateAddressesButNotLoopbackOrMetadata) {
  const std::string everywhere = "egress: [{cidrs: [0.0.0.0/0, '::/0'], ports: [80]}]";
  const Matcher m = matcher(everywhere);
  EXPECT_EQ(dial(m, "1.2.3.4"), "allowed");
  EXPECT_EQ(dial(m, "10.0.0.1"), "allowed");
  EXPECT_EQ(dial(m, "10.0.0.1", 81), "address-not-allowed");
  EXPECT_EQ(verdict(m.judge_address(cidr("1.2.3.4"), 80, Transport::udp)), "address-not-allowed");
  EXPECT_EQ(dial(m, "127.0.0.1"), "foreign-loopback");
  EXPECT_EQ(dial(m, "::1"), "foreign-loopback");
  EXPECT_EQ(dial(m, "169.254.169.254"), "metadata-address");
  EXPECT_EQ(dial(m, "224.0.0.1"), "multicast");
  EXPECT_EQ(dial(m, "0.0.0.0"), "multicast");
  EXPECT_EQ(dial(matcher(everywhere, {cidr("169.254.0.0/16")}), "169.254.169.254"), "allowed");
  EXPECT_EQ(dial(matcher("", {cidr("169.254.0.0/16")}), "169.254.169.254"), "address-not-allowed");
  EXPECT_EQ(dial(matcher("egress: [{cidrs: [127.0.0.0/8], ports: [80]}]"), "127.0.0.1"), "allowed");
  EXPECT_EQ(dial(matcher("egress: [{cidrs: ['::/0'], ports: [80]}]"), "1.2.3.4"), "address-not-allowed");
}

TEST(Addresses, TheGuardJudgesWhatANameResolvesTo) {
  const Matcher m = matcher(
      "egress: [{hosts: [a.test], allowAddresses: [10.1.0.0/16, 169.254.1.0/24, 169.254.3.0/24, "
      "224.0.0.0/4]}],"
      "deny: [{cidrs: [10.1.9.0/24]}, {cidrs: [1.2.3.5], ports: [443]}, {cidrs: [1.2.3.4], ports: [80]}]",
      {cidr("10.2.0.0/16"), cidr("169.254.2.0/23")});
  for (const auto& [address, wanted] : Cases{{"1.2.3.4", "allowed"},
                                             {"1.2.3.5", "denied-by-rule"},
                                             {"10.1.0.1", "allowed"},
                                             {"10.1.9.1", "denied-by-rule"},
                                             {"10.2.0.1", "allowed"},
                                             {"10.3.0.1", "private-address"},
                                             {"127.0.0.1", "private-address"},
                                             {"64:ff9b::10.1.0.1", "private-address"},
                                             {"169.254.1.1", "metadata-address"},
                                             {"169.254.2.1", "metadata-address"},
                                             {"169.254.3.1", "allowed"},
                                             {"224.0.0.1", "multicast"}}) {
    EXPECT_EQ(verdict(m.judge_resolved(m.policy().egress[0], cidr(address), 443)), wanted) << address;
  }
}

TEST(Addresses, IngressAdmitsItsPortsFromItsRanges) {
  const Matcher m = matcher("ingress: [{ports: [80]}, {ports: [81], cidrs: [10.0.0.0/8]}]");
  EXPECT_TRUE(m.judge_inbound(cidr("1.2.3.4"), 80).allowed());
  EXPECT_TRUE(m.judge_inbound(cidr("2600::1"), 80).allowed());
  EXPECT_EQ(m.judge_inbound(cidr("10.0.0.1"), 81).rule_name, "ingress[1]");
  EXPECT_FALSE(m.judge_inbound(cidr("1.2.3.4"), 81).allowed());
  EXPECT_FALSE(m.judge_inbound(cidr("1.2.3.4"), 0).allowed());
}

}  // namespace
}  // namespace postern
