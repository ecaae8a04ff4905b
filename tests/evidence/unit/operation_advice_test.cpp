// What `suggest`, `explain` and `check` make of refs, root fields and tools.
#include <gmock/gmock.h>

#include "common/policy/loader/warnings.hpp"
#include "evidence/advice/amendment.hpp"
#include "evidence/advice/explanation.hpp"
#include "tests/common/policy/policy_text.hpp"

namespace postern {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Texts = std::vector<std::string_view>;

const std::string kToolRule =
    "egress: [{hosts: [a.test], mcp: {path: /mcp, tools: [{name: read, arguments: {repo: a}}]}}]";

AuditRecord did(std::string_view path, Texts operations, std::string_view detail = {}) {
  return {.layer = "http",
          .verdict = "would-deny",
          .reason = "request-not-allowed",
          .detail = detail,
          .host = "a.test",
          .method = "POST",
          .path = path,
          .port = 443,
          .operations = std::move(operations)};
}

// Each added rule, and then what is left. The amended policy must load.
std::vector<std::string> advice_on(const std::vector<AuditRecord>& records, const std::string& spec = "") {
  Suggester suggester(load_spec(spec));
  for (const AuditRecord& record : records) suggester.take(record);
  const Suggestion suggestion = suggester.suggestion();
  EXPECT_NO_THROW(amend_policy(document("{" + spec + "}"), {}, suggestion));
  std::vector<std::string> lines;
  lines.reserve(suggestion.egress.size());
  for (const SuggestedRule& rule : suggestion.egress) lines.push_back(rule.yaml);
  lines.insert(lines.end(), suggestion.left.begin(), suggestion.left.end());
  return lines;
}

TEST(OperationAdvice, ListsWhatWasDoneAndNeverOpensItsPath) {
  AuditRecord stream = did("/mcp", {});
  stream.method = "GET";
  EXPECT_THAT(
      advice_on({did("/graphql", {"query:viewer", "mutation:addStar"}), did("/graphql", {}), stream,
                 did("/mcp", {"tool:search", "resource:docs://a%20b"}), did("/other", {}),
                 did("/quiet", {}, "MCP"), did("/a/b/git-receive-pack", {}),
                 did("/a/b/git-receive-pack", {"update:refs/heads/a", "delete:refs/heads/b"})}),
      ElementsAre(
          R"({hosts: [a.test], graphql: {path: /graphql, queries: ["viewer"], mutations: ["addStar"]}})",
          R"({hosts: [a.test], mcp: {path: /mcp, tools: ["search"], resources: ["docs://a b"]}})",
          "{hosts: [a.test], mcp: {path: /quiet}}",
          "{hosts: [a.test], http: [{methods: [POST], paths: [/other]}], git: {push: [{repository: a/b, "
          "refs: "
          "[refs/heads/a]}, {repository: a/b, refs: [refs/heads/b], delete: true}]}}"));
}

TEST(OperationAdvice, ASandboxsNameNeverBecomesAPatternOrAnOpenPath) {
  for (const std::string_view text : {"tool:*", "tool:${p}", "tool:", "tool:a%0A", "query:a-b", "more:3",
                                      "nonsense", "update:refs/heads/a"})
    EXPECT_THAT(advice_on({did("/mcp", {text})}), ElementsAre(testing::StartsWith("once, a.test:443")))
        << text;
  // The probe before a large push has no refs.
  EXPECT_THAT(advice_on({did("/a/b/git-receive-pack", {}),
                         did("/a/b/git-receive-pack", {"update:refs/a", "more:900"})}),
              ElementsAre(HasSubstr("refs: [refs/a]"), HasSubstr("only some")));
}

TEST(OperationAdvice, SaysWhenOnlyAnEditOfThePolicysOwnRulesWouldDo) {
  EXPECT_THAT(advice_on({did("/mcp", {"tool:read"})}, kToolRule),
              ElementsAre(HasSubstr("limits this tool's arguments")));
  EXPECT_THAT(advice_on({did("/mcp", {"tool:write"})}, kToolRule),
              ElementsAre(HasSubstr(R"(tools: ["write"])")));
  EXPECT_THAT(
      advice_on({did("/graphql", {"query:a"})}, "egress: [{hosts: [a.test], http: [{methods: [GET]}]}]"),
      ElementsAre(HasSubstr("write the guarded rule before that one")));
}

TEST(OperationAdvice, ExplainJudgesAnOperationAndSaysWhenItNeedsOne) {
  const Matcher matcher(load_spec(kToolRule), {});
  const auto explain = [&](const std::vector<Operation>& operations) {
    const Explanation found = explain_request(matcher, "POST", "a.test/mcp", {}, {}, operations);
    return found.reason + ": " + found.notes.at(0);
  };
  const auto call = [](const char* repo) {
    return Operation{Operation::Kind::tool, "read", {{{"repo", {repo}}}}};
  };
  EXPECT_THAT(explain({}), HasSubstr("allowed: the body is judged too, by the rule's mcp"));
  EXPECT_THAT(explain({call("a")}), testing::StartsWith("allowed"));
  EXPECT_EQ(explain({call("b")}), "mcp-not-allowed: the rule does not allow tool:read");
}

TEST(OperationAdvice, ExplainGivesATokenBudget) {
  const Matcher matcher(load_spec("egress: [{hosts: [a.test], llm: {maxTokens: 2M}}]"), {});
  EXPECT_THAT(explain_request(matcher, "POST", "a.test/v1/messages", {}, {}, {}).notes,
              testing::Contains(HasSubstr("may use 2000000 tokens")));
}

TEST(OperationAdvice, CheckWarnsOfAStarAndTakesAGuardedRuleForALimitedOne) {
  const auto kinds = [](const std::string& rules) {
    const Policy policy = load_spec("egress: [" + rules + "]");
    std::string all;
    for (const auto& list : {find_shadowed_rules(policy), find_risks(policy)}) {
      for (const PolicyWarning& warning : list) all += warning.kind + ' ';
    }
    return all;
  };
  EXPECT_EQ(kinds("{hosts: [a.test], graphql: {path: /g, queries: ['*']}}, {hosts: [a.test], graphql: {path: "
                  "/g, mutations: [a]}},"
                  "{hosts: [a.test], http: [{methods: [GET]}]}"),
            "");
  EXPECT_EQ(kinds("{hosts: [a.test], graphql: {path: /g, mutations: ['*']}, mcp: {path: /m, tools: ['*']}}"),
            "any-operation any-operation ");
}

}  // namespace
}  // namespace postern
