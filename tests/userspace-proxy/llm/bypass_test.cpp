// A policy is refused if a rule without the guard can take a model call that a rule with it names.
#include <fmt/format.h>

#include <random>

#include "common/policy/loader/path_search.hpp"
#include "common/policy/requests/matcher.hpp"
#include "tests/common/policy/policy_text.hpp"

namespace postern {
namespace {

std::string posts(const std::string& paths, const std::string& more = "") {
  return "{hosts: [a.test], http: [{methods: [POST], paths: [" + paths + "]}]" + more + "}";
}

const std::string kGuardsMessages = posts("/v1/messages", ", name: model, llm: {}");
const std::string kGuardsAll = "{hosts: [a.test], llm: {}}";

TEST(GuardBypass, IsRefusedWithAnExample) {
  for (const auto& [rules, example] :
       Cases{{"{hosts: [a.test], http: [{methods: [POST]}]}, " + kGuardsMessages,
              R"(POST "/v1/messages" on a.test port 443, which "model" guards)"},
             {"{hosts: [a.test, b.test]}, " + kGuardsAll, R"(POST "/responses")"},
             {"{hosts: ['**.test'], ports: [80, 443]}, " + kGuardsMessages, "a.test port 443"},
             {"{hosts: [b.a.test]}, {hosts: ['*.a.test'], llm: {}}", "b.a.test port 443"},
             {"{hosts: ['*.b.a.test']}, {hosts: ['**.a.test'], llm: {}}", "*.b.a.test port 443"},
             // Neither pattern holds the other, and no usual path is in both.
             {posts("'/team-*/b/**'") + ", " + posts("'/*-7/*/v1/mess*'", ", llm: {}"),
              "/team-7/b/v1/messages"},
             {posts("/v1/%6dessages") + ", " + kGuardsMessages, "/v1/messages"},
             {posts("/v1%2Fmessages") + ", " + kGuardsMessages, "/v1/messages"},
             {posts("'/v1/alpha/*'") + ", " + kGuardsAll, "/v1/alpha/search"},
             {posts("'/model/arn*/*/converse'") + ", " + kGuardsAll, "/model/arn/x/converse"},
             {posts("'/v1beta/models/*:*'") + ", " + kGuardsAll, "/v1beta/models/:generatecontent"},
             {posts("'/v1/**:rawPredict'") + ", " + kGuardsAll, "/publishers/anthropic/models/"},
             {"{hosts: [a.test], http: [{query: {a: b}}]}, " + kGuardsMessages, "/v1/messages"},
             // A later rule gets what the guarded one lets by, and an origin may take it for the same call.
             {kGuardsMessages + ", " + posts("'/v1/messages/**'"), R"("/v1/messages/")"},
             {kGuardsMessages + ", " + posts("/V1/messages"), "/V1/messages"},
             {kGuardsMessages + ", {hosts: [a.test], http: [{paths: [/v1/messages]}]}",
              R"(post "/v1/messages")"},
             {"{hosts: [a.test], http: [{query: {beta: 'true'}}], llm: {}}, " + posts("/v1/messages"),
              "/v1/messages"},
             {posts("/v1/responses", ", llm: {}") +
                  ", {hosts: [a.test], http: [{methods: [GET]}], upgrade: [websocket]}",
              R"(GET "/v1/responses")"}}) {
    EXPECT_TRUE(spec_refused("egress: [" + rules + "]", example)) << rules;
    EXPECT_TRUE(spec_refused("mode: learn, egress: [" + rules + "]", "has no llm")) << rules;
  }
}

TEST(GuardBypass, IsNotSeenWhereNoCallCanTakeTheRule) {
  for (const std::string& rules : std::vector<std::string>{
           "{hosts: [a.test], http: [{methods: [GET, PUT]}]}, " + kGuardsAll,
           posts("'/functions/a/invoke', '/v1beta/models/*:embedContent'") + ", " + kGuardsAll,
           posts("/v1/files, '/api/*/batch'") + ", " + kGuardsAll,
           posts("'/v1/files/**', '/*'") + ", " + kGuardsMessages,
           posts("'/open/**'") + ", " + posts("'/guarded/**'", ", llm: {}"),
           "{hosts: [a.test], ports: [8443]}, {hosts: ['*.a.test']}, " + kGuardsAll,
           "{hosts: [a.test], git: {fetch: ['**']}}, " + kGuardsAll,
           kGuardsAll + ", {hosts: ['*.test'], upgrade: [websocket]}",
           kGuardsMessages + ", " + posts("/v1/messages, /v1/embeddings"),
           kGuardsMessages + ", " + kGuardsAll}) {
    EXPECT_NO_THROW(load_spec("egress: [" + rules + "]")) << rules;
  }
}

TEST(GuardBypass, IsClosedByADenialOnlyIfThatHoldsForEveryQuery) {
  const std::string rules = "egress: [" + kGuardsMessages + ", " + posts("'/v1/messages/**'") + "], ";
  EXPECT_NO_THROW(load_spec(rules + "deny: [{hosts: ['*.test'], http: [{paths: [/v1/messages]}]}]"));
  EXPECT_TRUE(spec_refused(rules + "deny: [{hosts: [a.test], http: [{query: {a: b}}]}]", "has no llm"));
}

TEST(GuardBypass, IsJudgedOnceAParameterHasItsValue) {
  const std::string spec = "parameters: [{name: p}], egress: [" + posts("'/v1/${p}'") +
                           ", {hosts: [a.test], git: {fetch: ['${p}']}}, " + kGuardsMessages + "]";
  EXPECT_NO_THROW(summarize_policy(document('{' + spec + '}'), "p.yaml", {}));
  EXPECT_NO_THROW(load_spec(spec, {{"p", "files"}}));
  EXPECT_TRUE(spec_refused(spec, "/v1/messages", {{"p", "messages"}}));
}

TEST(GuardBypass, IsNotOpenedByLearnMode) {
  const Matcher matcher(
      load_spec("mode: learn, credentials: [{name: k, secret: k}], egress: [" +
                posts("/v1/messages", ", llm: {}, inject: [{credential: k, header: x-api-key}]") + "]"),
      {});
  EXPECT_TRUE(matcher.judge_request("a.test", 443, "POST", "/v1/messages").rule->llm);
  EXPECT_TRUE(matcher.judge_request("a.test", 443, "POST", "/v1/messages/").rule->inject.empty());
}

TEST(GuardBypass, TakesThousandsOfRulesAndRefusesWhatWouldTakeForEver) {
  std::string rules;
  for (int i = 0; i < 2000; ++i) rules += posts(fmt::format("'/api/{}/*'", i)) + ", ";
  EXPECT_NO_THROW(load_spec("egress: [" + rules + kGuardsMessages + "]"));
  std::string batches;
  for (int i = 0; i < 100; ++i) batches += posts(fmt::format("'/api/{}/**/batch'", i)) + ", ";
  EXPECT_NO_THROW(load_spec("egress: [" + batches + kGuardsAll + "]"));
  std::string stars;
  for (int i = 0; i < 30; ++i) stars += "/*";
  EXPECT_TRUE(
      spec_refused("egress: [" + posts("'/**a" + stars + "/z'") + ", " + kGuardsAll + "]", "over the limit"));
}

// Every path of up to five bytes is tried with the real matcher.
TEST(PathSearch, AgreesWithTheMatcher) {
  using Purpose = PathPattern::Purpose;
  std::vector<std::string> paths{"/"};
  for (std::size_t i = 0; paths[i].size() < 5; ++i) {
    for (const char c : std::string("aAb/")) {
      if (c != '/' || !paths[i].ends_with('/')) paths.push_back(paths[i] + c);
    }
  }
  std::mt19937 random(1);
  const auto pattern = [&] {
    std::string text = "/";
    for (auto count = random() % 4; count > 0; --count)
      text += std::array{"a", "A", "b", "a/", "*", "**"}[random() % 6];
    return text;
  };
  int found = 0;
  for (int round = 0; round < 1000; ++round) {
    const std::string one = pattern(), loose = pattern(), but = pattern();
    const PathPattern first(one, Purpose::allow), second(loose, Purpose::deny), third(but, Purpose::allow);
    const auto fits = [&](const std::string& text) {
      const RequestPath path(text);
      return first.match(path) == Match::yes && second.match(path) == Match::yes &&
             third.match(path) == Match::no;
    };
    PathSet exact, folded, none;
    exact.add(one, Purpose::allow);
    folded.add(loose, Purpose::deny);
    none.add(but, Purpose::allow);
    none.add("**//**", Purpose::allow);
    SearchBudget budget;
    const std::optional<std::string> path = find_path({&exact, &folded}, none, budget);
    ASSERT_TRUE(path ? fits(*path) : std::ranges::none_of(paths, fits)) << one << ' ' << loose << ' ' << but;
    found += path ? 1 : 0;
  }
  EXPECT_GT(found, 50);
  EXPECT_LT(found, 950);
}

}  // namespace
}  // namespace postern
