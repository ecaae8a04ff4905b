// `postern policy check` and `explain`.
#include "tests/evidence/e2e/evidence.hpp"

namespace postern::test {
namespace {

TEST(PolicyCommands, ExplainAndWarn) {
  const std::string file = bed().write(web_policy());
  const Result allowed = postern_says({"policy", "explain", file, "post", "https://api.test/v1?x=1"});
  EXPECT_EQ(allowed.status, 0);
  EXPECT_THAT(allowed.out, testing::ContainsRegex("allow\nrule +api\n(.|\n)*model in the header x-api-key"));
  const Result denied = postern_says({"policy", "explain", "--json", file, "GET", "https://other.test"});
  EXPECT_EQ(denied.status, 1);
  EXPECT_EQ(flatten(denied.out)["reason"], "host-not-allowed");
  const Result checked = postern_says({"policy", "check", file});
  EXPECT_EQ(checked.status, 0);
  EXPECT_THAT(checked.out, HasSubstr("pass.test is passed unread, with no maxUpload"));
  EXPECT_EQ(postern_says({"policy", "check", "--strict", file}).status, 1);
}

TEST(PolicyCommands, CheckGivesItsVerdictAsItsStatus) {
  const Result good = execute({{bed().postern, "policy", "check", bed().write(web_policy()), "--json"}});
  EXPECT_EQ(good.status, 0) << good;
  EXPECT_EQ(flatten(good.out)["name"], "test");
  const Result bad = execute({{bed().postern, "policy", "check", bed().write(policy_with("egres: []"))}});
  EXPECT_EQ(bad.status, 1);
  EXPECT_THAT(bad.err, HasSubstr("did you mean \"egress\""));
}

}  // namespace
}  // namespace postern::test
