#include "sdk/neutralize/homes.hpp"
#include "tests/sdk/neutralize/checkout.hpp"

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

TEST(NeutralizePatterns, CoverWhatTheInstallersOfSkillsAndRulesWrite) {
  for (const std::string_view folder : split(
           ".adal .agent .agents .aider-desk .augment .autohand .bob .claude .cline .codeartsdoer .codebuddy "
           ".codemaker .codestudio .commandcode .continue .cortex .crush .cursor .deepagents .devin .factory "
           ".forge .github .goose .grok .hermes .iflow .inferencesh .jazz .junie .kilo .kilocode .kimi-code "
           ".kiro .kode .lingma .mcpjam .moxby .mux .neovate .ona .opencode .openhands .pi .pochi .qoder "
           ".qwen "
           ".reasonix .roo .rovodev .tabnine/agent .terramind .tinycloud .trae .vibe .warp .windsurf .zcode "
           ".zencoder agent data .",
           " ")) {
    EXPECT_TRUE(is_neutralized_path(fmt::format("{}/skills/a/SKILL.md", folder))) << folder;
  }
  for (const char* path :
       {".ai/mcp/mcp.json", ".antigravity/settings.json", ".takt/config.yaml", "REASONIX.md", "reasonix.toml",
        ".codexignore", ".windsurfignore", ".qoder/rules/a.md", "CONTEXT.md", "tui.json", "tui.jsonc",
        ".github/extensions/a/extension.mjs", "crushrc", ".crushrc", "CODEX.md", ".prompts/a.prompt"}) {
    EXPECT_TRUE(is_neutralized_path(path)) << path;
  }
}

TEST(NeutralizePatterns, TakeAPageOnlyInASpellingThatAToolLoads) {
  for (const char* page : {"docs/agent.md", "docs/guide/Agents.md", "a/Doc/gemini.md", "context.md",
                           "src/warp.md", "Qwen.md", "src/crush.md", "docs/skills/a/skill.md"}) {
    EXPECT_FALSE(is_neutralized_path(page)) << page;
    EXPECT_TRUE(is_neutralized_path(page, {.any_case = true})) << page;
    EXPECT_TRUE(is_neutralized_path(page, {.also = {fs::path(page).filename()}})) << page;
  }
  for (const char* path : {"agent.md", "src/agent.md", "docs/AGENT.md", "docs/CONTEXT.md", "crush.md",
                           "src/rules.md", "docs/agent\u200c.md"})
    EXPECT_TRUE(is_neutralized_path(path)) << path;
  for (const char* page : {"docs/rules.md", "docs/copilot-instructions.md", "skills/a/README.md"})
    EXPECT_FALSE(is_neutralized_path(page, {.any_case = true})) << page;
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
