#include "agent/harness/neutralize/homes.hpp"
#include "tests/unit/neutralize/checkout.hpp"

namespace postern::neutral {
namespace {

TEST(NeutralizePatterns, MatchAtAnyDepthInAnySpelling) {
  for (const char* path :
       {"CLAUDE.md", "a/b/claude.MD", "./AGENTS.md", "x/.Claude/settings.json", ".cursor/",
        "a/.GitHub/Instructions/x.md", ".roorules-code", ".vscode/mcp.json", "AGENT\u017f.md",
        ".\u212airo/steering/a.md", "GEM\u0131N\u0130.md", "CLAU\u200cDE.md\ufeff", "CLAUDE.md. ",
        ".github/in\ufb06ructions/a", ".aia\u00dfistant/rules/a.md", ".\u00admcp.json"}) {
    EXPECT_TRUE(is_neutralized_path(path)) << path;
  }
}

TEST(NeutralizePatterns, SpareOrdinaryFiles) {
  for (const char* path : {"README.md",
                           "CONTRIBUTING.md",
                           "src/agents/agent.py",
                           "claude.py",
                           "CLAUDE.md.in",
                           "MY-CLAUDE.md",
                           ".github/workflows/ci.yml",
                           ".github",
                           "prompts/a.md",
                           "hooks/use.js",
                           "udev/99.rules",
                           "debian/rules",
                           "mcp.json",
                           ".vscode/settings.json",
                           ".cursor",
                           "",
                           "docs/replit.md",
                           "cl\u00e4ude.md",
                           "\xff\xc3",
                           ".gitignore",
                           ".git/config"}) {
    EXPECT_FALSE(is_neutralized_path(path)) << path;
  }
}

TEST(NeutralizePatterns, OfTheUser) {
  const struct {
    const char* pattern;
    const char* taken;
    const char* spared;
  } cases[] = {
      {"*.prompt", "a/X.PROMPT", "a/x.prompts"},
      {"bot?.md", "bot\u00e9.md", "bot.md"},
      {"/NOTES.md", "notes.md", "a/NOTES.md"},
      {"./NOTES.md", "notes.md", "a/NOTES.md"},
      {"docs/ai/", "a/docs/ai/b/c", "docs/ai"},
      {"docs/ai/**", "docs/ai/b", "ai/b"},
      {"**/bot.md", "bot.md", "abot.md"},
      {"docs/**/bot.md", "docs/a/b/bot.md", "a/bot.md"},
      {"docs/**/**/bot.md", "docs/bot.md", "bot.md"},
      {"docs/*/bot.md", "docs/a/bot.md", "docs/a/b/bot.md"},
      {"\u041f\u0420\u0410\u0412\u0418\u041b\u0410", "\u043f\u0440\u0430\u0432\u0438\u043b\u0430", "\u043f"},
      {"config", "a/config", ".git/config"},
      {".g*", ".gitignore", ".git/HEAD"},
      {".git", ".git/HEAD", ".gitignore"}};
  for (const auto& [pattern, taken, spared] : cases) {
    EXPECT_TRUE(is_neutralized_path(taken, {.also = {pattern}})) << pattern;
    EXPECT_FALSE(is_neutralized_path(taken)) << pattern;
    EXPECT_FALSE(is_neutralized_path(spared, {.also = {pattern}})) << pattern;
  }
}

TEST(NeutralizePatterns, ThatWouldNotDoWhatTheySayAreRefused) {
  for (const char* pattern :
       {"", "/", ".", "../x", "*", "**", "*/*", "!keep.md", "a\\b", "[ab].md", "*.{a,b}", "a\nb"}) {
    EXPECT_THAT(error_of([&] { is_neutralized_path("a", {.also = {pattern}}); }), HasSubstr("the pattern"))
        << pattern;
  }
}

TEST(NeutralizeHomes, TheRootAndHomesAreRefused) {
  const auto refusal = [](const char* tree) {
    return error_of([&] { refuse_homes(tree, {"/srv/users/a"}); });
  };
  EXPECT_THAT(refusal("/"), HasSubstr("refusing"));
  EXPECT_THAT(refusal("/srv/users/a"), HasSubstr("is a home directory"));
  EXPECT_THAT(refusal("/srv"), HasSubstr("holds a home directory"));
  EXPECT_EQ(refusal("/srv/users/a/project"), "");
  EXPECT_EQ(refusal("/srv/user"), "");
}

}  // namespace
}  // namespace postern::neutral
