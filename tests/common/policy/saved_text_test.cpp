// Text outside ASCII, and numbers, as JSON and YAML writers and old editors save them.
#include "common/policy/loader/yaml_reader.hpp"
#include "tests/common/policy/policy_text.hpp"

namespace postern {
namespace {

std::string value_of_a(const std::string& yaml) {
  return YamlNode::parse(yaml, "f.yaml").require("a").text();
}

TEST(SavedText, EscapesAreReadOnlyInDoubleQuotes) {
  for (const auto& [yaml, text] : Cases{{R"({"b": "\u00e9\"", "a": "x\ud83d\uDD11y"})", "x\U0001f511y"},
                                        {"b: \u00e9 # \"\na: &x !!str \"\\ud83d\\udd11\"", "\U0001f511"},
                                        {R"(a: "1\_2\N3")", "1\u00a02\u00853"},
                                        {R"(a: "\\ud83d\\udd11\\_")", R"(\ud83d\udd11\_)"},
                                        {R"(a: '"\ud83d\udd11\_"')", R"("\ud83d\udd11\_")"},
                                        {"a: |-\n  \"\\ud83d\\udd11\"", R"("\ud83d\udd11")"}})
    EXPECT_EQ(value_of_a(yaml), text) << yaml;
  EXPECT_TRUE(fails_with([] { value_of_a("\na: \"\\ud83d\""); }, "f.yaml:2:"));
}

TEST(SavedText, AValueInAnotherEncodingIsRefusedAndACommentIsNot) {
  EXPECT_TRUE(fails_with([] { value_of_a("a: caf\xe9"); }, "f.yaml:1:4: a: \"caf\\xe9\" is not UTF-8"));
  EXPECT_EQ(value_of_a("a: caf\u00e9 # caf\xe9"), "caf\u00e9");
}

TEST(SavedText, AnAmountMayHaveAnExponent) {
  const auto with_budget = [](const std::string& amount) {
    return "credentials: [{name: k, litellm: {url: 'https://g.test', adminSecret: s, maxBudget: " + amount +
           "}}]";
  };
  const auto provider = [&](const char* amount) {
    return load_spec(with_budget(amount)).credentials.at(0).provider;
  };
  EXPECT_EQ(provider("2.5E+00"), provider("2.5"));
  EXPECT_EQ(provider("5e-05"), provider("0.00005"));
  EXPECT_TRUE(spec_refused(with_budget("1e99"), "not an amount"));
}

}  // namespace
}  // namespace postern
