// Rules on refs, root fields and tools: as the loader reads them and the matcher judges them.
#include <gmock/gmock.h>
#include <re2/re2.h>

#include <boost/json/value.hpp>
#include <random>

#include "common/policy/policy_json.hpp"
#include "common/policy/requests/glob.hpp"
#include "common/policy/requests/matcher.hpp"
#include "tests/common/policy/policy_text.hpp"

namespace postern {
namespace {

const std::string kAgentRefs =
    "git: {push: [{repository: acme/app, refs: ['refs/heads/agent/**', 'refs/tags/v*']}]}";
const std::string kPush = "POST /acme/app.git/git-receive-pack";
const std::string kGraphql = "graphql: {path: /graphql, queries: [viewer], mutations: ['create*']}";
const std::string kMcp = "mcp: {path: /mcp, tools: [search]}";

std::string rules_of(const std::vector<std::string>& fields) {
  std::string rules;
  for (const std::string& one : fields) rules += "{hosts: [a.test], " + one + "}, ";
  return "egress: [" + rules + "]";
}

// `line` is a method, a path, and any operations.
std::string outcome_of(const Matcher& matcher, const std::string& line) {
  std::istringstream words(line);
  std::string method, path;
  words >> method >> path;
  std::vector<Operation> operations;
  for (std::string word; words >> word;) operations.push_back(Operation::parse(word).value());
  const RequestDecision decision =
      matcher.judge_request("a.test", 443, method, path, {}, {.operations = operations});
  if (!decision.allowed())
    return reason_name(decision.reason) + (decision.refused != nullptr ? " " + decision.refused->text() : "");
  return std::string(decision.rule_name) + (decision.api == Api::none ? " unread" : "");
}

void expect_outcomes(const std::string& spec, Cases cases) {
  const Matcher matcher(load_spec(spec), {});
  for (const auto& [line, wanted] : cases) EXPECT_EQ(outcome_of(matcher, line), wanted) << line;
}

TEST(Refs, EachMustMatchAndADeletionNeedsItsOwnRight) {
  expect_outcomes(
      rules_of(
          {"git: {push: [acme/free, {repository: acme/app, refs: ['refs/heads/agent/**', 'refs/tags/v*']},"
           " {repository: 'acme/a*', refs: ['refs/heads/tmp/*'], delete: true}, {repository: acme/keep}]}"}),
      {{kPush + " update:refs/heads/agent/a/b update:refs/tags/v1", "egress[0]"},
       {kPush + " update:refs/heads/agent/a update:refs/heads/main",
        "ref-not-allowed update:refs/heads/main"},
       {kPush + " update:refs/heads/Agent/a", "ref-not-allowed update:refs/heads/Agent/a"},
       {kPush + " update:refs/tags/v1/a", "ref-not-allowed update:refs/tags/v1/a"},
       {kPush + " delete:refs/heads/agent/a", "ref-not-allowed delete:refs/heads/agent/a"},
       {kPush + " delete:refs/heads/tmp/a update:refs/heads/agent/a", "egress[0]"},
       {"POST /acme/api/git-receive-pack update:refs/heads/agent/a",
        "ref-not-allowed update:refs/heads/agent/a"},
       {"POST /acme/keep/git-receive-pack update:refs/heads/main", "egress[0]"},
       {"POST /acme/keep/git-receive-pack delete:refs/heads/main", "ref-not-allowed delete:refs/heads/main"},
       {"POST /acme/free/git-receive-pack delete:refs/heads/main", "egress[0] unread"},
       {"POST /acme/app.git/info/lfs/verify", "egress[0] unread"},
       {"POST /acme/app.git/git-upload-pack", "git-not-allowed"}});
}

TEST(Refs, TheEndingOfARepositorysPathIsNoPartOfItsName) {
  expect_outcomes(rules_of({"git: {fetch: ['acme/*t'], push: [{repository: 'acme/*t'}]}"}),
                  {{"POST /acme/kit.git/git-receive-pack", "egress[0]"},
                   {kPush, "ambiguous-path"},
                   {"POST /acme/app.g%69t/git-receive-pack", "ambiguous-path"},
                   {"POST /acme/app.g%69t/git-upload-pack", "request-not-allowed"}});
}

TEST(GuardedPaths, AreKeptFromLaterRulesAndFromTheRulesOwnHttpInEverySpelling) {
  expect_outcomes(rules_of({kGraphql + ", " + kMcp + ", " + kAgentRefs + ", http: [{methods: [GET, PUT]}]",
                            "inspect: true"}),
                  {{"POST /graphql query:viewer mutation:createIssue", "egress[0]"},
                   {"GET /graph%71l query:viewer", "egress[0]"},
                   {"GET /graphql mutation:viewer", "graphql-not-allowed mutation:viewer"},
                   {"POST /graphql subscription:viewer", "graphql-not-allowed subscription:viewer"},
                   {"POST /graphql persisted:viewer", "graphql-not-allowed persisted:viewer"},
                   {"POST /mcp tool:viewer", "mcp-not-allowed tool:viewer"},
                   {"POST /mcp query:viewer", "mcp-not-allowed query:viewer"},
                   {"DELETE /mcp", "egress[0]"},
                   {"PUT /graphql", "unsupported-request"},
                   {"post /graphql", "unsupported-request"},
                   {"GET /GraphQL", "ambiguous-path"},
                   {"POST /graphql/", "ambiguous-path"},
                   {"POST /graphql/v4", "ambiguous-path"},
                   {"POST /graphql.json", "ambiguous-path"},
                   {"POST /graphql;a", "ambiguous-path"},
                   {"POST /a/../graphql", "ambiguous-path"},
                   {"POST /ACME/app/git-receive-pack", "ambiguous-path"},
                   {"POST /acme%2Fapp/git-receive-pack", "ambiguous-path"},
                   {"GET /graphql-docs", "egress[0] unread"},
                   {"POST /acme/other/git-receive-pack", "egress[1] unread"}});
}

TEST(GuardedPaths, ALaterRuleTakesWhatTheFirstRefusesOnlyIfItListsAllOfIt) {
  const std::string rules =
      rules_of({kGraphql, "inspect: true", "graphql: {path: /graphql, mutations: [merge]}"});
  // The second rule stands before the third, and yet takes nothing from it.
  expect_outcomes(rules,
                  {{"POST /graphql mutation:createIssue", "egress[0]"},
                   {"POST /graphql mutation:merge", "egress[2]"},
                   {"POST /graphql mutation:merge query:viewer", "graphql-not-allowed mutation:merge"}});
  expect_outcomes("mode: learn, " + rules, {{"POST /graphql mutation:drop", "learn:graphql-not-allowed"},
                                            {"POST /graphql/", "ambiguous-path"}});
}

TEST(GuardedPaths, AnEarlierRuleThatCouldTakeOneIsRefusedWithAnExample) {
  using Rules = std::vector<std::string>;
  for (const auto& [rules, part] : std::vector<std::pair<Rules, std::string>>{
           {{"inspect: true", kGraphql},
            R"("/graphql" on a.test port 443 with no graphql, before "egress[1]")"},
           {{"http: [{methods: [GET]}]", kGraphql}, "with no graphql"},
           {{"http: [{paths: [/GraphQL/], query: {a: b}}]", kGraphql}, "/GraphQL/"},
           {{"http: [{paths: ['/m*']}], " + kGraphql, kMcp}, "with no mcp"},
           {{"graphql: {path: /mcp}", kMcp}, "with no mcp"},
           {{"graphql: {path: /mcp}, " + kMcp}, "and without"},
           {{"git: {push: ['acme/*']}", kAgentRefs}, "/acme/app/git-receive-pack"},
           {{"git: {push: [ACME/app]}", kAgentRefs}, "with no refs"},
           {{"http: [{methods: [POST]}]", kAgentRefs}, "with no refs"},
           {{"git: {push: ['acme/*', {repository: acme/app}]}"}, "both with refs and without"}}) {
    EXPECT_TRUE(spec_refused(rules_of(rules), part)) << rules[0];
  }
  EXPECT_TRUE(spec_refused("egress: [{hosts: ['*.test']}, {hosts: [a.test], " + kMcp + "}]", "with no mcp"));
  for (const Rules& rules :
       std::vector<Rules>{{"git: {fetch: ['**']}", "http: [{methods: [GET]}]", kAgentRefs},
                          {kAgentRefs, "git: {push: ['acme/*']}"},
                          {"http: [{paths: [/mcp/oauth/token, '/repos/**']}]", kMcp},
                          {"ports: [8443]", kGraphql, "inspect: true"}}) {
    EXPECT_NO_THROW(load_spec(rules_of(rules))) << rules[0];
  }
}

TEST(GuardedPaths, NoPolicyThatLoadsLetsARequestReachOneUnread) {
  const std::vector<std::string> fields{"inspect: true",
                                        "http: [{methods: [POST]}]",
                                        "http: [{paths: ['/*']}]",
                                        "http: [{paths: ['/acme/**'], methods: [GET]}]",
                                        "http: [{paths: ['/**/']}]",
                                        "git: {push: ['*/app']}",
                                        "git: {push: [acme/lib]}",
                                        kGraphql,
                                        kMcp,
                                        kAgentRefs,
                                        kGraphql + ", http: [{methods: [POST]}]"};
  const std::vector<std::pair<std::string, std::string>> calls{
      {kGraphql, "/graphql"}, {kMcp, "/mcp"}, {kAgentRefs, "/acme/app/git-receive-pack"}};
  std::mt19937 random(1);
  int loaded = 0;
  for (int round = 0; round < 1000; ++round) {
    std::vector<std::string> rules(2 + random() % 3);
    for (std::string& rule : rules) rule = fields[random() % fields.size()];
    const std::string spec = rules_of(rules);
    if (spec_refused(spec, "this rule")) continue;
    ++loaded;
    const Matcher matcher(load_spec(spec), {});
    for (const auto& [block, path] : calls) {
      if (spec.find(block) == std::string::npos) continue;
      for (const std::string& spelt :
           {path, path + '/', path.substr(0, path.size() - 1) + static_cast<char>(std::toupper(path.back()))})
        EXPECT_THAT(outcome_of(matcher, "POST " + spelt), testing::Not(testing::EndsWith("unread")))
            << spec << spelt;
    }
  }
  EXPECT_GT(loaded, 200);
}

TEST(Operations, BadBlocksAreRefusedByName) {
  for (const auto& [fields, part] :
       Cases{{"git: {push: [{repository: a/b, refs: [main]}]}", R"(write "refs/heads/main")"},
             {"git: {push: [{repository: a/b, refs: ['refs/heads/a..b']}]}", "no ref can match"},
             {"git: {push: [{repository: a/b, refs: []}]}", "the list is empty"},
             {"git: {push: [{repository: a/b, refs: }]}", "the list is empty"},
             {"git: {push: [{repository: a/b, ref: [refs/a]}]}", R"(did you mean "refs")"},
             {"git: {push: [{refs: [refs/a]}]}", "repository"},
             {"git: {push: [{repository: a/b, refs: ['refs/heads/${p}']}]}", "holds a *"},
             {"graphql: {queries: [a]}", "path"},
             {"graphql: {path: /g, queries: [repository.issues]}", "one root field"},
             {"graphql: {path: '/g;a'}", "more than one way"},
             {"graphql: {path: /" + std::string(1000, 'a') + "}", "limit of 990"},
             {kGraphql + ", upgrade: [websocket]", "cannot guard what follows an upgrade"},
             {kGraphql + ", llm: {}", "a rule of its own"},
             {kMcp + ", protocol: tcp, ports: [1]", "protocol tls or http"},
             {kMcp + ", inspect: false", "always inspected"},
             {"mcp: {path: /m, tools: [{name: a, arguments: {}}]}", "names no argument"},
             {"mcp: {path: /m, tools: [{name: a, arguments: {b: []}}]}", "the list is empty"},
             {"mcp: {path: /m, tools: [{name: a, arguments: {b: }}]}", "has no value"}}) {
    EXPECT_TRUE(spec_refused("parameters: [{name: p, default: '*'}], " + rules_of({fields}), part)) << fields;
  }
}

TEST(Operations, BlocksKeepTheirMeaningAsJsonAndTheirDigestInAnyOrder) {
  const auto policy = [](const std::string& one, const std::string& other) {
    return load_spec("parameters: [{name: p, default: x}], " +
                     rules_of({fmt::format(
                         "git: {{push: [{{repository: a/{0}, refs: ['refs/${{p}}']}}, {{repository: a/{1}, "
                         "refs: [refs/x]}}]}}, "
                         "graphql: {{path: /g, queries: [{0}, {1}], persisted: [h]}}, "
                         "mcp: {{path: /m, tools: [{0}, {1}, {{name: t, arguments: {{{0}: v, {1}: [v]}}}}]}}",
                         one, other)}));
  };
  EXPECT_EQ(policy_from_json(policy_to_json(policy("a", "b"))), policy("a", "b"));
  EXPECT_EQ(policy_digest(policy("a", "b")), policy_digest(policy("b", "a")));
  EXPECT_NE(policy_digest(policy("a", "b")), policy_digest(policy("a", "c")));
}

TEST(Operations, ARecordsListHoldsOnlyWholeNamesAndCountsTheRest) {
  const Operation odd{Operation::Kind::resource, "a,b %2c\n\xff"};
  EXPECT_EQ(odd.text(), "resource:a%2Cb%20%252c%0A%FF");
  EXPECT_EQ(Operation::parse(odd.text()), odd);
  EXPECT_EQ(Operation::parse("more:2"), std::nullopt);
  const std::vector<Operation> all{
      {Operation::Kind::tool, std::string(100, 'x')}, {Operation::Kind::tool, "a"}, odd};
  EXPECT_EQ(list_operations(all, 50), "tool:a,more:2");
  EXPECT_EQ(list_operations(std::span(all).subspan(1), 100), "tool:a," + odd.text());
}

TEST(Globs, MatchAsTheirRegularExpressionsDo) {
  std::mt19937 random(1);
  const auto draw = [&](std::string_view letters) {
    std::string text(random() % 7, ' ');
    for (char& c : text) c = letters[random() % letters.size()];
    return text;
  };
  for (int round = 0; round < 2000; ++round) {
    const std::string pattern = draw("ab/**");
    std::string expression = pattern;
    RE2::GlobalReplace(&expression, R"(\*\*+)", "~");
    RE2::GlobalReplace(&expression, R"(\*)", "[^/]*");
    RE2::GlobalReplace(&expression, "~", ".*");
    const RE2 reference(expression);
    for (int tries = 0; tries < 30; ++tries) {
      const std::string text = draw("ab/");
      ASSERT_EQ(glob_matches(pattern, text), RE2::FullMatch(text, reference)) << pattern << " " << text;
    }
  }
}

}  // namespace
}  // namespace postern
