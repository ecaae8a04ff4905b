// The loader's reading of credentials and their providers.
#include <gmock/gmock.h>

#include "common/policy/credential_secrets.hpp"
#include "tests/common/policy/policy_text.hpp"

namespace postern {
namespace {

constexpr const char* kGateway = "litellm: {url: 'https://g.test', adminSecret: admin";
constexpr const char* kApp = "githubApp: {appId: 1, keySecret: key";
constexpr const char* kVault = "vault: {url: 'https://v.test', field: key";

std::string declaring(const std::string& fields) {
  return "parameters: [{name: p, default: x}], credentials: [{name: a, " + fields + "}]";
}

Credential credential(const std::string& fields, const Parameters& parameters = {}) {
  return load_spec(declaring(fields), parameters).credentials.at(0);
}

void expect_refused(const std::string& start, Cases cases) {
  for (const auto& [rest, part] : cases) EXPECT_TRUE(spec_refused(declaring(start + rest), part)) << rest;
}

TEST(Credentials, AProviderHasOneFormHoweverItIsWritten) {
  EXPECT_EQ(
      credential(
          "litellm: {duration: 2m, models: small, adminSecret: admin, url: 'HTTPS://G.test:443/base/'}")
          .provider,
      R"({"kind":"litellm","url":"https://g.test/base","adminSecret":"admin","duration":120,"models":["small"]})");
  EXPECT_EQ(
      credential(std::string(kApp) + ", repositories: [o/b, '${p}', o/b], permissions: {b: read, a: write}}",
                 {{"p", "O/A.git"}})
          .provider,
      R"({"kind":"githubApp","appId":"1","keySecret":"key","repositories":["o/a","o/b"],)"
      R"("permissions":{"a":"write","b":"read"}})");
  EXPECT_EQ(credential("issuer: i, litellm: {rpmLimit: 3}").provider,
            credential("litellm: {issuer: i, rpmLimit: 3}").provider);
}

TEST(Credentials, NamesItsRootKeys) {
  EXPECT_THAT(secrets_of(credential(
                  "oauth2: {url: 'https://o.test', clientId: c, clientSecret: x, subjectSecret: y}")),
              testing::ElementsAre("x", "y"));
  EXPECT_THAT(secrets_of(credential("issuer: i")), testing::IsEmpty());
  EXPECT_THAT(secrets_of(credential("secret: s")), testing::ElementsAre("s"));
}

TEST(Credentials, ARootKeyIsNeverAlsoACredential) {
  const std::string minted = "{name: m, " + std::string(kGateway) + "}}";
  for (const std::string& list :
       {minted + ", {name: s, secret: admin}", "{name: s, secret: admin}, " + minted})
    EXPECT_TRUE(spec_refused("credentials: [" + list + "]", R"("admin" is the root key of "m")"));
  expect_refused(kGateway, {{"}, secret: s", "no falling back"}});
}

TEST(Credentials, AnEmptyScopeNeverMeansEverything) {
  expect_refused(kApp, {{", repositories: [o/a]}", R"("permissions" is missing)"},
                        {", permissions: {contents: read}}", R"("repositories" is missing)"},
                        {", repositories: [], permissions: {contents: read}}", "the list is empty"},
                        {", repositories: [o/a], permissions: {}}", "names no permission"},
                        {", repositories: [o/a], permissions: {contents: all}}", "not read, write or admin"},
                        {", repositories: ['o/*'], permissions: {contents: read}}", "with no wildcard"},
                        {", repositories: [o/..], permissions: {contents: read}}", "not a repository"},
                        {", repositories: [o/a, p/a], permissions: {contents: read}}", "one owner's"}});
  expect_refused(kGateway, {{", models: []}", "the list is empty"},
                            {", models: null}", "the list is empty"},
                            {", maxBudget: 0}", "not an amount above 0"},
                            {", maxBudget: .inf}", "not an amount above 0"},
                            {", duration: 0}", "not a time from 5"},
                            {", duration: 31d}", "not a time from 5"},
                            {", maxbudget: 5}", R"(did you mean "maxBudget")"}});
}

// The URL is part of the policy's digest.
TEST(Credentials, AProvidersUrlHasOneStoredForm) {
  for (const auto& [written, stored] :
       {std::pair("HTTPS://G.Test.:443//", "https://g.test"),
        {"https://10.0.0.1.nip.test:8443/a%zz", "https://10.0.0.1.nip.test:8443/a%zz"},
        {"https://10.0.0.1/a:b/", "https://10.0.0.1/a:b"},
        {"https://[FD00:0::1]:443", "https://[FD00:0::1]"}}) {
    EXPECT_EQ(credential(fmt::format("litellm: {{adminSecret: a, url: '{}'}}", written)).provider,
              fmt::format(R"({{"kind":"litellm","url":"{}","adminSecret":"a"}})", stored));
  }
}

TEST(Credentials, ARootKeyGoesOnlyWhereThePolicyItselfSays) {
  expect_refused("litellm: {adminSecret: admin, url: ", {{"'http://g.test'}", "must begin with https://"},
                                                         {"'https://u:pw@g.test'}", "with no user"},
                                                         {"'https://g.test/?x'}", "with no user"},
                                                         {"'https://${p}.test'}", "or parameter"},
                                                         {"'https://g.test:80000'}", "not a port"},
                                                         {"'https://g.test:0'}", "not a port"}});
  expect_refused(kGateway,
                 {{", teamId: '${p}'}", "cannot take a parameter"}, {", issuer: i}", "the issuer's to set"}});
  for (const char* value : {"../../sys/raw", "a?b", "a//b", "%2e%2e"}) {
    EXPECT_TRUE(spec_refused(declaring(std::string(kVault) + ", tokenSecret: t, path: 'kv/data/${p}'}"),
                             "not a path in Vault", {{"p", value}}));
  }
}

TEST(Credentials, RefusesFieldsThatDoNotGoTogether) {
  expect_refused(kVault, {{", path: a}", "needs either tokenSecret"},
                          {", path: a, tokenSecret: t, role: r}", "needs either tokenSecret"},
                          {", path: a, tokenSecret: t, podToken: v}", "goes with role"},
                          {", path: a, tokenSecret: 'hvs value'}", "never its value"}});
  expect_refused("", {{"oauth2: {url: 'https://o.test'}", "needs clientId and clientSecret"},
                      {"vault: {}, oauth2: {}", "keep one"},
                      {"env: A", R"("secret" is missing)"},
                      {"secret: s, mint: firstUse", "not for a secret"},
                      {"issuer: i, mint: later", "not start or firstUse"},
                      {"secret: s, placeholder: '$(id)'", "letters, digits and"}});
}

TEST(Credentials, Sigv4NeedsARegionAndAServiceAndOwnsItsHeaders) {
  const auto injecting = [](const std::string& entries) {
    return declaring("secret: s") + ", egress: [{hosts: [a.test], inject: [" + entries + "]}]";
  };
  const std::string signs = "{credential: a, sigv4: {region: '${p}', service: s3}}";
  const Injection injection = load_spec(injecting(signs), {{"p", "eu-west-1"}}).egress.at(0).inject.at(0);
  EXPECT_EQ(std::tie(injection.kind, injection.region, injection.service),
            std::tuple(Injection::Kind::sigv4, "eu-west-1", "s3"));
  EXPECT_TRUE(spec_refused(injecting(signs), "not a name such as us-east-1", {{"p", "a/b"}}));
  EXPECT_TRUE(spec_refused(injecting("{credential: a, sigv4: {region: r}}"), R"("service" is missing)"));
  EXPECT_TRUE(spec_refused(injecting(signs + ", {credential: a, basic: u}"), "two entries set the header"));
}

}  // namespace
}  // namespace postern
