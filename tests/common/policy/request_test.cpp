// Queries, git, upstreams, upgrades and budgets: as the loader reads them and the matcher judges them.
#include <gmock/gmock.h>

#include <boost/json/value.hpp>
#include <set>

#include "common/policy/policy_json.hpp"
#include "common/policy/requests/matcher.hpp"
#include "tests/common/policy/policy_text.hpp"

namespace postern {
namespace {

using testing::ElementsAre;

const std::string kOid(64, 'a');

EgressRule rule_with(const std::string& fields, const Parameters& parameters = {}) {
  return load_spec(
             "parameters: [{name: p, default: v}], credentials: [{name: c, secret: s}], "
             "egress: [{hosts: [a.test], " +
                 fields + "}]",
             parameters)
      .egress.at(0);
}

// `line` is a method and a target.
RequestDecision judge(const Matcher& matcher, std::string_view line,
                      LfsOperation operation = LfsOperation::unread) {
  const std::string_view target = line.substr(line.find(' ') + 1);
  const std::string_view path = target.substr(0, target.find('?'));
  return matcher.judge_request("a.test", 443, line.substr(0, line.find(' ')), path,
                               target.substr(path.size()), {operation});
}

void expect_verdicts(const std::string& spec, Cases cases, const Parameters& parameters = {}) {
  const Matcher matcher(load_spec(spec, parameters), {});
  for (const auto& [line, wanted] : cases)
    EXPECT_EQ(reason_name(judge(matcher, line).reason), wanted) << line;
}

TEST(Query, EachNamedParameterMustBeThereAndMatch) {
  expect_verdicts("egress: [{hosts: [a.test], http: [{paths: [/s], query: {org: [acme, 'team-*'], v: 1}}]}]",
                  {{"GET /s?org=acme&v=1", "allowed"},
                   {"GET /s?v=1&other=%zz&org=team-a/b", "allowed"},
                   {"GET /s?%6frg=%61cme&v=1&org=team-", "allowed"},
                   {"GET /s?org=acme", "request-not-allowed"},
                   {"GET /s", "request-not-allowed"},
                   {"GET /s?org=ACME&v=1", "request-not-allowed"},
                   {"GET /s?org=acme2&v=1", "request-not-allowed"},
                   {"GET /s?organ=acme&v=1", "request-not-allowed"},
                   {"GET /t?org=acme&v=1", "request-not-allowed"}});
}

TEST(Query, WhatOriginsReadDifferentlyIsRefusedAndDoesNotFallThrough) {
  const Matcher matcher(
      load_spec("egress: [{hosts: [a.test], http: [{query: {org_id: ['acme*']}}]}, {hosts: [a.test]}]"), {});
  std::string crowd;
  for (int i = 0; i < 1000; ++i) crowd += "x&";
  for (const std::string& query : std::vector<std::string>{
           "org_id=acme&org_id=evil", "org_id=evil&org_id=acme", "org_id=acme&ORG_ID=evil",
           "org_id=acme&org_id[]=evil", "org_id=acme&org.id=evil", "org_id=acme&org+id=evil",
           "org_id=acme&%20org_id=evil", "org_id=acme&[org_id]=evil", "org_id=acme;org_id=evil",
           "x=1;org_id=acme", "Org_Id=acme", "org_id=acme%00", "org_id=acme%2526", "org_id=acme%",
           "org_id=acme&org%255fid=evil", "x=#&org_id=acme", crowd + "org_id=acme"}) {
    EXPECT_EQ(judge(matcher, "GET /?" + query).reason, Reason::ambiguous_query) << query;
  }
  EXPECT_EQ(judge(matcher, "GET /?org_id=acme&q=a+b;c").rule_name, "egress[0]");
  EXPECT_EQ(judge(matcher, "GET /?org_id=evil").rule_name, "egress[1]");
}

TEST(Query, ADenialHoldsInEverySpelling) {
  expect_verdicts(
      "deny: [{hosts: [a.test], http: [{query: {action: [delete, 'drop all']}}, {query: {debug: '*'}}]}], "
      "egress: [{hosts: [a.test]}]",
      {{"GET /?action=list", "allowed"},
       {"GET /", "allowed"},
       {"GET /?action=delete", "denied-by-rule"},
       {"GET /?Action=%44elete", "denied-by-rule"},
       {"GET /?action[]=delete", "denied-by-rule"},
       {"GET /?action=drop%20all", "denied-by-rule"},
       {"GET /?debug", "denied-by-rule"},
       {"GET /?action=drop+all", "ambiguous-query"},
       {"GET /?action=list&action=delete", "ambiguous-query"},
       {"GET /?x=1;action=delete", "ambiguous-query"},
       {"GET /?action=%2564elete", "ambiguous-query"}});
}

TEST(Query, AParametersValueIsLiteral) {
  expect_verdicts("parameters: [{name: p}], egress: [{hosts: [a.test], http: [{query: {q: '${p}'}}]}]",
                  {{"GET /?q=a*%25", "allowed"}, {"GET /?q=abc%25", "request-not-allowed"}}, {{"p", "a*%"}});
}

TEST(Git, FetchAndPushAreByRepository) {
  expect_verdicts(
      "egress: [{hosts: [a.test], git: {fetch: [acme/app, 'lib/*'], push: [acme/out.git]}, http: [{paths: "
      "[/api]}]}]",
      {{"GET /acme/app.git/info/refs?service=git-upload-pack", "allowed"},
       {"GET /acme/app/info/refs?service=git-upload-pack", "allowed"},
       {"POST /acme/app.git/git-upload-pack", "allowed"},
       {"POST /lib/x.git/git-upload-pack", "allowed"},
       {"GET /acme/app.git/info/lfs/objects/" + kOid, "allowed"},
       {"GET /acme/out.git/info/refs?service=git-receive-pack", "allowed"},
       {"POST /acme/out/git-receive-pack", "allowed"},
       {"PUT /acme/out.git/info/lfs/objects/" + kOid + "/12", "allowed"},
       {"POST /acme/out.git/info/lfs/locks/verify", "allowed"},
       {"DELETE /api", "allowed"},
       {"GET /acme/app.git/info/refs?service=git-receive-pack", "git-not-allowed"},
       {"POST /acme/app.git/git-receive-pack", "git-not-allowed"},
       {"PUT /acme/app.git/info/lfs/objects/" + kOid, "git-not-allowed"},
       {"POST /acme/out.git/git-upload-pack", "git-not-allowed"},
       {"POST /acme/app2.git/git-upload-pack", "git-not-allowed"},
       {"POST /lib/x/y.git/git-upload-pack", "git-not-allowed"},
       {"POST /acme/app.git/git-receive-pack/git-upload-pack", "git-not-allowed"},
       {"GET /acme/app.git/info/refs", "request-not-allowed"},
       {"GET /acme/app.git/info/refs?service=git-upload-pack&service=git-receive-pack",
        "request-not-allowed"},
       {"POST /acme/app.git/git-upload-pack?service=git-receive-pack", "request-not-allowed"},
       {"GET /acme/app.git/info/lfs/objects/../../../../other", "ambiguous-path"},
       {"POST /acme/app/issues", "request-not-allowed"},
       {"POST /lib/..%2fevil.git/git-upload-pack", "ambiguous-path"},
       {"POST /lib/...git/git-upload-pack", "ambiguous-path"},
       {"POST /lib/x%3F/git-upload-pack", "ambiguous-path"},
       {"POST /lib//git-upload-pack", "ambiguous-path"}});
}

TEST(Git, AnLfsBatchCallTakesTheRuleOfItsOperation) {
  const Matcher matcher(load_spec("egress: [{name: read, hosts: [a.test], git: {fetch: ['acme/*']}}, "
                                  "{name: write, hosts: [a.test], git: {push: [acme/out]}}]"),
                        {});
  const std::string out = "POST /acme/out.git/info/lfs/objects/batch";
  EXPECT_EQ(judge(matcher, out, LfsOperation::download).rule_name, "read");
  EXPECT_EQ(judge(matcher, out, LfsOperation::upload).rule_name, "write");
  EXPECT_EQ(judge(matcher, "POST /acme/app.git/info/lfs/objects/batch", LfsOperation::upload).reason,
            Reason::git_not_allowed);
  EXPECT_TRUE(matcher.judge_connection("a.test", 443).inspect);
}

TEST(Method, MattersOnlyWhereAnotherWouldFareDifferently) {
  const Matcher matcher(
      load_spec("deny: [{hosts: [a.test], http: [{methods: [DELETE], paths: [/kept]}]}], "
                "egress: [{hosts: [a.test], http: [{methods: [POST]}, {paths: [/any, /kept]}]}]"),
      {});
  EXPECT_FALSE(matcher.method_matters("a.test", 443, "POST", "/any", ""));
  EXPECT_TRUE(matcher.method_matters("a.test", 443, "POST", "/kept", ""));
  EXPECT_TRUE(matcher.method_matters("a.test", 443, "POST", "/other", ""));
}

TEST(Loader, ReadsUpstreamsUpgradesAndSizes) {
  EXPECT_EQ(rule_with("upstream: 'HTTPS://Gate.Test./'").upstream,
            (Upstream{Protocol::tls, "gate.test", 443, ""}));
  EXPECT_EQ(rule_with("upstream: 'http://${p}.test:4000/a/b/'").upstream,
            (Upstream{Protocol::http, "v.test", 4000, "/a/b"}));
  EXPECT_THAT(rule_with("upgrade: [WebSocket, SPDY/3.1, websocket]").upgrade,
              ElementsAre("spdy/3.1", "websocket"));
  EXPECT_THAT(rule_with("git: {fetch: ['/${p}/'], push: []}", {{"p", "a/*.git"}}).git.fetch,
              ElementsAre("a/%2A"));
  for (const auto& [text, bytes] :
       {std::pair{"4096", 4096ULL}, {"10k", 10'000}, {"1Mi", 1 << 20}, {"2 GiB", 2ULL << 30U}}) {
    EXPECT_EQ(rule_with(fmt::format("maxUpload: {}", text)).max_upload, bytes);
  }
  EXPECT_FALSE(rule_with("maxUpload: 1").sees_requests());
  EXPECT_TRUE(rule_with("upgrade: [websocket]").sees_requests());
  EXPECT_TRUE(rule_with("upstream: 'https://b.test'").sees_requests());
}

TEST(Loader, SaysHowToMendTheseFields) {
  for (const auto& [fields, message] :
       Cases{{"upstream: gate.test", "must start with https://"},
             {"upstream: 'https://u:p@gate.test'", "has a user or password"},
             {"upstream: 'https://10.0.0.1:4000'", "give the gateway's name"},
             {"upstream: 'https://gate.test:0'", "needs a port"},
             {"upstream: 'https://gate.test/a/../b'", "needs a plain path"},
             {"upstream: 'https://gate.test/?a'", "has a query"},
             {"upgrade: [h2c]", "requests that no rule sees"},
             {"upgrade: true", "expected a list"},
             {"git: {}", "needs a repository"},
             {"git: {fetch: []}", "needs a repository"},
             {"git: {pull: [a]}", "unknown field"},
             {"git: {fetch: ['https://a.test/a/b']}", "is a URL"},
             {"git: {fetch: [a/../b]}", "can match no request"},
             {"git: {fetch: [/]}", "not a repository's path"},
             {"git: {fetch: [a]}, protocol: tcp, ports: [22]", "protocol tls or http"},
             {"maxUpload: 0", "is not a size"},
             {"maxUpload: -1", "is not a size"},
             {"maxUpload: 1.5Mi", "is not a size"},
             {"maxUpload: 1m", "is not a size"},
             {"maxUpload: 99999999999Ti", "is not a size"},
             {"maxUpload: ", "expected a single value"},
             {"http: [{query: {}}]", "names no parameter"},
             {"http: [{query: {a: []}}]", "the list is empty"},
             {"http: [{query: {a: }}]", "has no value"},
             {"http: [{query: {'a=b': c}}]", "not a query parameter's name"},
             {"http: [{query: {a: '5%'}}]", "bad % escape"},
             {"inject: [{credential: c, query: k, header: h}]", "either header"},
             {"inject: [{credential: c, query: k, prefix: x}]", "not with query"},
             {"inject: [{credential: c, query: k}, {credential: c, query: k}]",
              "two entries set the parameter"}}) {
    EXPECT_TRUE(fails_with([&] { rule_with(fields); }, message)) << fields;
  }
  EXPECT_TRUE(
      spec_refused("egress: [{cidrs: [1.2.3.4], ports: [1], maxUpload: 1}]", "needs a rule with hosts"));
}

TEST(PolicyJson, CarriesEveryFieldOfARuleAndEachChangesTheDigest) {
  std::set<std::string> digests;
  for (const char* fields :
       {"inspect: false", "upstream: 'https://b.test/p'", "upgrade: [websocket]", "git: {fetch: [a]}",
        "git: {push: [a]}", "maxUpload: 5Gi", "http: [{query: {a: b}}]",
        "inject: [{credential: c, query: k}]", "inject: [{credential: c, header: k}]", "llm: {models: [a]}",
        "keep: {query: [key]}", "keep: {headers: [key]}",
        "inject: [{credential: c, sigv4: {region: r, service: s3}}]"}) {
    const Policy policy{.egress = {rule_with(fields)}};
    EXPECT_EQ(policy_digest(policy_from_json(policy_to_json(policy))), policy_digest(policy)) << fields;
    EXPECT_TRUE(digests.insert(policy_digest(policy)).second) << fields;
  }
}

}  // namespace
}  // namespace postern
