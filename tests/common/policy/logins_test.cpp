// Which names are logins, what a rule does with them, and which secrets are too short to mask.
#include "common/policy/requests/logins.hpp"

#include <gtest/gtest.h>

#include "common/policy/maskable.hpp"
#include "common/policy/policy_json.hpp"
#include "tests/common/policy/policy_text.hpp"

namespace postern {
namespace {

TEST(Logins, AHeaderIsKnownByItsEnding) {
  for (const char* name :
       {"AUTHORIZATION", "Cookie", "x_api_key", "api-key", "X-Goog-Api-Key", "PRIVATE-TOKEN",
        "X-Amz-Security-Token", "Ocp-Apim-Subscription-Key", "X-Gitlab-Token", "X.Nomad.Token"})
    EXPECT_EQ(header_login(name), Login::always) << name;
  for (const char* name : {"x-amz-meta-access-key", "X-Goog-Meta-Api-Key", "x-token", "X-Acme-Token", "token",
                           "x-auth", "X-Acme-Secret"})
    EXPECT_EQ(header_login(name), Login::possibly) << name;
  for (const char* name : {"", "n", "Accept", "Idempotency-Key", "X-Monkey", "X-Next-Page-Token",
                           "X-CSRF-Token", "Sec-WebSocket-Key", "Lock-Token", "npm-auth-type", "x-oauth"})
    EXPECT_EQ(header_login(name), Login::never) << name;
}

struct ScreenTest : testing::Test {
  const Policy policy = load_spec(R"(credentials: [{name: c, secret: c, placeholder: "dummy/1"}], egress: [{
      hosts: [a.test], http: [{query: {auth: "*"}}, {methods: [GET]}], keep: {query: [Token], headers: [X-Token]},
      inject: [{credential: c, query: appid}, {credential: c, header: x-edge}]}])");
  const EgressRule& rule = policy.egress.at(0);
  LoginScreen screen;
};

TEST_F(ScreenTest, DataGoesOnByteForByte) {
  for (const char* query : {"", "?", "?a=%zz&&b;c&keyword=1&", "?token=2&TOKEN[]=3&auth=4", "?key&sig="})
    EXPECT_EQ(screen.pass_query(policy, rule, query), query);
  EXPECT_TRUE(screen.passes_header(policy, rule, "x_token", "1"));
  EXPECT_EQ(screen.refusal(), Reason::none);
  EXPECT_EQ(screen.describe_dropped(), "");
}

TEST_F(ScreenTest, ALoginIsDroppedAndNamed) {
  EXPECT_EQ(screen.pass_query(policy, rule, "?a=1&Access.Token[]=own&APPID=own&b=2"), "?a=1&b=2");
  EXPECT_EQ(screen.pass_query(policy, rule, "?AWSAccessKeyId=own&Signature=own&Expires=1"), "?Expires=1");
  EXPECT_FALSE(screen.passes_header(policy, rule, "X.Edge", "own"));
  EXPECT_FALSE(screen.passes_header(policy, rule, "X-Gitlab-Token", "own"));
  EXPECT_EQ(screen.refusal(), Reason::none);
  EXPECT_EQ(
      screen.describe_dropped(),
      "dropped from the request: header x-gitlab-token, header x.edge, parameter access.token[], parameter "
      "appid, parameter awsaccesskeyid, parameter signature");
}

TEST_F(ScreenTest, APlaceholderIsALoginUnderAnyName) {
  EXPECT_EQ(screen.pass_query(policy, rule, "?appid=postern-placeholder-c"), "");
  EXPECT_FALSE(screen.passes_header(policy, rule, "x-edge", "Bearer dummy/1"));
  EXPECT_EQ(screen.describe_dropped(), "");
  EXPECT_EQ(screen.pass_query(policy, rule, "?key=dummy%2F1&q=1"), "?q=1");
  EXPECT_EQ(screen.refusal(), Reason::none);
  EXPECT_EQ(screen.describe_dropped(), "dropped from the request: parameter key");
}

TEST_F(ScreenTest, ARefusalShowsAKeepThatAdmitsTheRequest) {
  const auto send = [](LoginScreen& to, const Policy& under) {
    to.pass_query(under, under.egress[0], "?%6bey=user42&a=1;Signature=x&token=1");
    for (const char* name : {"X-Amz-Meta-Access-Key", "*-token"})
      to.passes_header(under, under.egress[0], name, "1");
  };
  send(screen, policy);
  EXPECT_EQ(screen.refusal(), Reason::possible_login);
  const std::string keep =
      R"(keep: {query: [key, signature, token], headers: ["*-token", x-amz-meta-access-key, x-token]})";
  EXPECT_EQ(screen.describe_refusal(rule),
            "*-token or key or signature or x-amz-meta-access-key may be a login; if it is plain data, give "
            "the rule " +
                keep);
  LoginScreen again;
  send(again, load_spec("egress: [{hosts: [a.test], " + keep + "}]"));
  EXPECT_EQ(again.refusal(), Reason::none);
  EXPECT_EQ(again.describe_dropped(), "");
}

TEST_F(ScreenTest, ALoginThatASemicolonJoinsToDataIsRefused) {
  screen.pass_query(policy, rule, "?a=1;api_key=own");
  EXPECT_EQ(screen.refusal(), Reason::ambiguous_query);
}

TEST(Keep, AdmitsNoLoginAndNothingThatTheRuleInjects) {
  const auto with = [](const std::string& keep) {
    return "credentials: [{name: c, secret: c}], egress: [{hosts: [a.test], keep: " + keep +
           ", inject: [{credential: c, query: key}, {credential: c, header: x-token}]}]";
  };
  EXPECT_TRUE(spec_refused(with("{headers: [Cookie]}"), "only ever a login"));
  EXPECT_TRUE(spec_refused(with("{query: [access_token]}"), "only ever a login"));
  EXPECT_TRUE(spec_refused(with("{query: [KEY]}"), "the rule injects"));
  EXPECT_TRUE(spec_refused(with("{headers: [x_token]}"), "the rule injects"));
  EXPECT_TRUE(spec_refused(with("{header: [x-auth]}"), "headers"));
  EXPECT_EQ(load_spec(with("{query: [token, Auth, token]}")).egress[0].keep.query,
            (std::vector<std::string>{"auth", "token"}));
}

TEST(PolicyJson, AFieldAtItsDefaultLeavesTheDigestAlone) {
  const auto digest = [](const std::string& credential, const std::string& rule) {
    return policy_digest(load_spec("credentials: [{name: c, secret: c" + credential +
                                   "}], egress: [{hosts: [a.test]" + rule + "}]"));
  };
  EXPECT_EQ(digest("", ""), digest(", mask: true", ", keep: {query: []}"));
  EXPECT_NE(digest("", ""), digest(", mask: false", ""));
}

TEST(Maskable, AWordOrAShortValueIsNot) {
  for (const char* value : {"prod", "test1234", "abcd1234====", "administrator", "Authentication",
                            "CONFIGURATION", "1700000000000"})
    EXPECT_TRUE(is_too_short_to_mask(value)) << value;
  for (const char* value : {"sk-real-secret", "qWeRtYuIoPaS", "abcdwxyzefghstuv", "4111111111111111"})
    EXPECT_FALSE(is_too_short_to_mask(value)) << value;
}

TEST(Maskable, EachSecretPartOfAnAwsKeyCounts) {
  Policy policy{.credentials = {{.name = "c"}}};
  const auto check = [&](const char* value) { require_maskable(policy, policy.credentials[0], value); };
  EXPECT_NO_THROW(check("minioadmin:minioadmin"));
  policy.egress = {{.inject = {{.credential = "c", .kind = Injection::Kind::sigv4}}}};
  EXPECT_TRUE(fails_with([&] { check("minioadmin:minioadmin"); }, "`mask: false`"));
  EXPECT_NO_THROW(check("id:0123456789abcdefghij"));
  policy.credentials[0].unmasked = true;
  EXPECT_NO_THROW(check("minioadmin:minioadmin"));
}

}  // namespace
}  // namespace postern
