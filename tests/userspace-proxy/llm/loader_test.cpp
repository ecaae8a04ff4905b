// A rule's llm block, as the loader reads it.
#include "common/policy/preamble.hpp"
#include "tests/common/policy/policy_text.hpp"

namespace postern {
namespace {

std::string guarded(const std::string& block) {
  return "parameters: [{name: p, default: opus}], egress: [{hosts: [a.test], llm: " + block + "}]";
}

ModelGuard guard_of(const std::string& block) {
  return load_spec(guarded(block)).egress.at(0).llm.value();
}

TEST(LlmBlock, HasItsDefaultsAndTakesParameters) {
  EXPECT_EQ(guard_of("{}").preamble, "");
  EXPECT_EQ(guard_of("{}").max_body, 32U << 20U);
  EXPECT_EQ(guard_of("{preamble: false}").preamble, "");
  EXPECT_EQ(guard_of("{preamble: true}").preamble, default_preamble());
  EXPECT_EQ(guard_of("{preamble: default}").preamble, default_preamble());
  const ModelGuard guard = guard_of(
      R"({preamble: "Only ${p}.\né", models: [b, "a-${p}-*"], allow: [mcp, web_search], maxBody: 1Mi, maxTokens: 2M})");
  EXPECT_EQ(guard.preamble, "Only opus.\né");
  EXPECT_EQ(guard.models, (std::vector<std::string>{"a-opus-*", "b"}));
  EXPECT_EQ(guard.allow, (std::vector<std::string>{"mcp", "web_search"}));
  EXPECT_EQ(guard.max_body, 1U << 20U);
  EXPECT_EQ(guard.max_tokens, 2'000'000);
}

TEST(LlmBlock, NamesWhatIsWrongWithIt) {
  for (const auto& [block, error] : Cases{{"{model: [a]}", "did you mean \"models\""},
                                          {"{models: []}", "the list is empty"},
                                          {"{models: null}", "the list is empty"},
                                          {"{models: ['a,b']}", "not one model's name"},
                                          {"{preamble: ''}", "is empty"},
                                          {"{preamble: " + std::string(65537, 'a') + "}", "limit of 65536"},
                                          {"{allow: [web-search]}", "did you mean \"web_search\""},
                                          {"{allow: ['*']}", "not the name of a feature"},
                                          {"{maxTokens: 0}", "not a number of tokens"},
                                          {"{maxTokens: 1.5M}", "not a number of tokens"},
                                          {"{maxTokens: 2MB}", "not a number of tokens"},
                                          {"{maxTokens: '${q}'}", "parameter"},
                                          {"{maxTokens: null}", "maxTokens"},
                                          {"{maxBody: 2Gi}", "limit of 1Gi"}}) {
    EXPECT_TRUE(spec_refused(guarded(block), error));
  }
  EXPECT_TRUE(spec_refused(guarded("{models: ['${p}']}"), "cannot hold a *", {{"p", "*"}}));
  EXPECT_TRUE(spec_refused(guarded("{preamble: '${p}'}"), "not UTF-8", {{"p", "\xff"}}));
}

TEST(LlmBlock, IsRefusedWhereItCannotWork) {
  for (const auto& [rules, error] :
       Cases{{"{cidrs: [192.0.2.1], ports: [443], llm: {}}", "needs a rule with hosts"},
             {"{hosts: [a.test], protocol: tcp, ports: [443], llm: {}}", "protocol tls or http"},
             {"{hosts: [a.test], inspect: false, llm: {}}", "always inspected"},
             {"{hosts: [a.test], upgrade: [websocket], llm: {}}", "remove upgrade"},
             {"{hosts: [a.test], git: {fetch: [a/b]}, llm: {}}", "a rule of its own"}}) {
    EXPECT_TRUE(spec_refused("egress: [" + rules + "]", error));
  }
  EXPECT_TRUE(spec_refused("deny: [{hosts: [a.test], llm: {}}]", "llm"));
}

}  // namespace
}  // namespace postern
