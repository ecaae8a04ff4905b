// Issuers in the agent's settings, and how they narrow a policy.
#include <gmock/gmock.h>

#include "agent/control/agent_settings.hpp"
#include "tests/common/policy/policy_text.hpp"

namespace postern {
namespace {

std::vector<Issuer> issuers(const std::string& block) {
  return parse_agent_settings("issuers: [{name: i, namespaces: [team], " + block + "}]", "agent.yaml",
                              "/etc/postern")
      .node.issuers;
}

IssuedProvider issue(const std::string& block, const std::string& asked, const std::string& space = "team") {
  return apply_issuer(issuers(block),
                      load_spec("credentials: [{name: a, " + asked + "}]").credentials.at(0).provider, space);
}

std::string vault_with(const std::string& path) {
  return "vault: {url: 'https://v.test', tokenSecretFile: keys/vault, path: '" + path + "'}";
}

TEST(Issuer, APathMustMatchItsPattern) {
  const auto reading = [](const std::string& path) {
    return "vault: {issuer: i, field: f, path: " + path + "}";
  };
  const std::string deep = vault_with("kv/data/${namespace}/**");
  const IssuedProvider issued = issue(deep, reading("kv/data/team/a/b"));
  EXPECT_THAT(issued.provider, testing::HasSubstr(R"("path":"kv/data/team/a/b")"));
  EXPECT_EQ(issued.key_files.at("tokenSecret"), "/etc/postern/keys/vault");
  for (const char* path : {"kv/data/team", "kv/data/team2/a", "kv/data/other/team/a", "sys/kv/data/team/a"})
    EXPECT_TRUE(fails_with([&] { issue(deep, reading(path)); }, "the issuer i allows")) << path;
  EXPECT_NO_THROW(issue(vault_with("db/creds/*"), reading("db/creds/a")));
  EXPECT_TRUE(
      fails_with([&] { issue(vault_with("db/creds/*"), reading("db/creds/a/b")); }, "the issuer i allows"));
  EXPECT_TRUE(fails_with([&] { issue(deep, reading("kv/data/team/a"), ""); }, "for pods only"));
  EXPECT_TRUE(fails_with([&] { issue(deep, "litellm: {issuer: i}"); }, "the issuer i is a vault"));
}

TEST(Issuer, RefusesSettingsThatLeaveItOpenOrMakeNoSense) {
  for (const auto& [block, part] : Cases{
           {"githubApp: {appId: 1, keySecretFile: k, permissions: {contents: read}}",
            R"("repositories" is missing)"},
           {"litellm: {url: 'https://g.test', adminSecret: k}", R"(did you mean "adminSecretFile")"},
           {"litellm: {url: 'https://g.test', adminSecretFile: k, teamId: '${team}'}", "only the parameter"},
           {"vault: {url: 'https://v.test', role: r, path: a, field: f}", "for the policy to choose"},
           {"", "an issuer needs one of"}}) {
    EXPECT_TRUE(fails_with([&] { issuers(block); }, part));
  }
}

}  // namespace
}  // namespace postern
