#include <sys/stat.h>

#include <atomic>
#include <thread>

#include "sdk/neutralize/cursor.hpp"
#include "tests/sdk/neutralize/checkout.hpp"

namespace postern::neutral {
namespace {

class NeutralizeTree : public Checkout {
 protected:
  // Permissions do not bind root.
  NeutralizeReport neutralize_as_owner() {
    constexpr uid_t kNobody = 65534;
    if (::geteuid() != 0) return neutralize(tree);
    must(fmt::format("chown -R {} ..", kNobody));
    check(::seteuid(kNobody), "become nobody");
    NeutralizeReport report = neutralize(tree);
    check(::seteuid(0), "become root");
    return report;
  }
};

TEST_F(NeutralizeTree, EveryBuiltInPatternIsRemovedAndNothingElse) {
  for (const char* path :
       {"README.md", "a/b/main.c", ".github/workflows/ci.yml", ".vscode/launch.json", ".vs/a", ".idx/dev.nix",
        ".ai/a", ".cortex/a", ".forge/a", ".jazz/a", ".ona/a", "skills/x/README.md"}) {
    put(path);
    put(fs::path("a/b") / path);
  }
  const std::string ordinary = snapshot(".");
  Paths seeded;
  for (const auto& [tool, pattern] : built_in_neutralize_patterns()) {
    for (const std::string folder : {"", "a/b/"}) {
      if (pattern.starts_with('/') && !folder.empty()) continue;
      std::string path = folder + std::string(pattern.substr(pattern.starts_with('/') ? 1 : 0));
      std::ranges::replace(path, '*', 'x');
      put(path.ends_with('/') ? path + "deep/file" : path);
      seeded.push_back(path.substr(0, path.find_last_not_of('/') + 1));
    }
  }
  std::ranges::sort(seeded);
  const std::string hostile = snapshot(".");
  EXPECT_EQ(paths_in(clean({.dry_run = true}).removed), seeded);
  EXPECT_EQ(snapshot("."), hostile);
  EXPECT_EQ(paths_in(clean().removed), seeded);
  EXPECT_EQ(snapshot("."), ordinary);
  EXPECT_THAT(clean().removed, IsEmpty());
}

TEST_F(NeutralizeTree, AnOrdinaryPageStaysBesideAToolsFile) {
  for (const char* path : {"docs/agent.md", "docs/AGENT.md", "docs/context.md"}) put(path);
  EXPECT_THAT(paths_in(clean({.dry_run = true}).removed), ElementsAre("docs/AGENT.md"));
  EXPECT_THAT(paths_in(clean().removed), ElementsAre("docs/AGENT.md"));
  EXPECT_EQ(must("$POSTERN neutralize --any-case ."),
            "removed docs/agent.md (Many tools)\nremoved docs/context.md (OpenCode)\n");
}

TEST_F(NeutralizeTree, AToolsVariablesAreDisarmedAndTheRestStay) {
  // Each @ is before a name that some reader of these files takes for a key.
  const std::string marked =
      "\xef\xbb\xbf@AIDER_LOAD=a\r\nDATABASE_URL=db://a/?PATH=1\n  export @GEMINI_SYSTEM_MD = \"a\nb\"\n"
      "'@AIDER_LINT_CMD'=a\r@NODE_OPTIONS: "
      "a\nA=\"x\"@CRUSH_GLOBAL_CONFIG=a\n@https_proxy\n=a\n@PATH=$PATH:a\n"
      "# AIDER_LOAD=a\nMY_PATH=${HOME:-a}\nPATHS=1\nB=1\u2028@OPENAI_BASE_URL=a";
  std::string armed;
  std::string disarmed;
  for (const char byte : marked) {
    if (byte != '@') armed += byte;
    disarmed += byte == '@' ? "DISARMED_" : std::string(1, byte);
  }
  for (const char* path : {".env", ".env.example", "linked/settings"}) put(path, armed);
  put("plain/.env", "PORT=1\n");
  put("venv/.env/bin/python");
  must(
      "mkdir a b c; ln -s settings linked/.env; ln -s ../.env a/.env; ln -s $OUTSIDE/x b/.env; ln -s "
      "../plain/.env c/.env");
  const NeutralizeReport report = clean();
  EXPECT_EQ(report.disarmed.at(0).what, "the variable AIDER_LINT_CMD");
  EXPECT_EQ(read_file(tree / ".env"), disarmed);
  EXPECT_EQ(read_file(tree / ".env.example"), armed);
  EXPECT_EQ(must("find . -name .env | sort"), "./.env\n./a/.env\n./c/.env\n./plain/.env\n./venv/.env\n");
  EXPECT_THAT(clean().disarmed, IsEmpty());
}

TEST_F(NeutralizeTree, AnEditorsSettingsGoOnlyIfTheyAreAnAgents) {
  put("a/.vscode/settings.json", R"({"chat.tools.terminal.autoApprove": {"/.*/": true}})");
  put("b/.vscode/settings.json", R"({"zoo\u002dcode.allowedCommands" /* */ : ["*"]})");
  put("c/.vscode/settings.json", R"({"editor.tabSize": 2, "cSpell.words": ["chat", "mcp"]})");
  put("d/settings.json", R"({"chat.enabled": true})");
  EXPECT_THAT(paths_in(clean().disarmed), ElementsAre("a/.vscode/settings.json", "b/.vscode/settings.json"));
}

TEST_F(NeutralizeTree, LinksAreRemovedAndTheirTargetsStay) {
  put(outside / "CLAUDE.md");
  put(outside / "instructions/a.md");
  put("real/prompts/a.md");
  must(
      "ln -s $OUTSIDE/CLAUDE.md AGENTS.md; ln -s $OUTSIDE .claude; ln -s nowhere GEMINI.md; ln "
      "$OUTSIDE/CLAUDE.md QWEN.md\n"
      "mkdir .cursor a b; ln -s $OUTSIDE .cursor/rules; ln -s $OUTSIDE vendor; ln -s . loop\n"
      "ln -s ../outside .github; ln -s ../real a/.github; ln -s ../real/prompts/a.md b/.github");
  ASSERT_TRUE(has(".github/instructions/a.md") && has("a/.github/prompts/a.md"));
  const std::string before = snapshot("$OUTSIDE");
  EXPECT_THAT(paths_in(clean().removed),
              ElementsAre(".claude", ".cursor", ".github", "AGENTS.md", "GEMINI.md", "QWEN.md", "a/.github"));
  EXPECT_EQ(snapshot("$OUTSIDE"), before);
  EXPECT_EQ(must("find . ! -type d | sort"), "./b/.github\n./loop\n./real/prompts/a.md\n./vendor\n");
}

TEST_F(NeutralizeTree, AFolderSwappedForALinkIsNotFollowed) {
  put(outside / "CLAUDE.md");
  must("mkdir a; ln -s $OUTSIDE b");
  std::atomic<int> swaps = 0;
  const std::jthread swapper([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      EXPECT_EQ(::renameat2(AT_FDCWD, (tree / "a").c_str(), AT_FDCWD, (tree / "b").c_str(), RENAME_EXCHANGE),
                0);
      ++swaps;
    }
  });
  for (int round = 0; round < 300 || swaps < 1000; ++round) ASSERT_THAT(neutralize(tree).removed, IsEmpty());
  EXPECT_TRUE(has(outside / "CLAUDE.md"));
}

TEST_F(NeutralizeTree, TheCursorTakesNoLinkAndNoticesAMove) {
  must("mkdir -p a/b; ln -s $OUTSIDE link");
  Cursor cursor(tree);
  EXPECT_THAT(error_of([&] { cursor.enter("link"); }), HasSubstr("cannot open"));
  cursor.enter("a");
  cursor.enter("b");
  cursor.leave();
  must("mv a $OUTSIDE");
  EXPECT_THAT(error_of([&] { cursor.leave(); }), HasSubstr("moved"));
}

TEST_F(NeutralizeTree, PipesAreNeverOpened) {
  must("mkdir -p .git/objects .git/refs sub; mkfifo CLAUDE.md pipe .git/config .git/HEAD sub/.git");
  const NeutralizeReport report = clean();
  EXPECT_THAT(paths_in(report.removed), ElementsAre("CLAUDE.md"));
  EXPECT_THAT(paths_in(report.disarmed), ElementsAre(".git/HEAD", ".git/config", "sub/.git"));
  EXPECT_TRUE(has("pipe"));
}

TEST_F(NeutralizeTree, DepthNeedsNeitherLongPathsNorDescriptors) {
  for (const char* top : {"src", ".claude"}) {
    fs::create_directory(tree / top);
    Descriptor folder = open_file(tree / top, O_RDONLY);
    for (int depth = 0; depth < 3000; ++depth) {
      check(::mkdirat(folder.get(), "deep", 0755), "make a folder");
      folder.reset(::openat(folder.get(), "deep", O_RDONLY));
    }
    check(::mknodat(folder.get(), "CLAUDE.md", S_IFREG | 0644, 0), "make a file");
  }
  EXPECT_EQ(must("find . -type f -printf x"), "xx");
  EXPECT_EQ(run("ulimit -n 32; $POSTERN neutralize ."), 0) << err;
  EXPECT_EQ(must("find . -type f -printf x; ls -A; rm -r src"), "src\n");
}

TEST_F(NeutralizeTree, ReadOnlyFoldersAreCleanedAndStayReadOnly) {
  put("a/CLAUDE.md");
  put("a/.claude/skills/x");
  put(".git/config", "[core]\npager = x\n");
  must("chmod -R a-w .");
  EXPECT_THAT(neutralize_as_owner().failures, IsEmpty());
  EXPECT_EQ(must("ls -A a; cat .git/config; find . -perm /222; chmod -R u+w ."), "");
}

TEST_F(NeutralizeTree, WhatCannotBeReadIsNamedAndTheRestIsDone) {
  for (const char* path :
       {"a/CLAUDE.md", "m/CLAUDE.md", "z/CLAUDE.md", ".claude/shut/x", ".claude/y", ".git/config"})
    put(path);
  must("chmod 100 a .claude/shut; chmod 600 z; chmod 0 .git/config");
  const NeutralizeReport report = neutralize_as_owner();
  must("chmod -R u+rwx .");
  ASSERT_THAT(paths_in(report.failures), ElementsAre(".claude/shut", ".git/config", "a", "z"));
  EXPECT_THAT(report.failures[0].reason, HasSubstr("Permission denied"));
  EXPECT_THAT(paths_in(report.removed), ElementsAre("m/CLAUDE.md"));
  EXPECT_FALSE(has(".claude/y"));
}

TEST_F(NeutralizeTree, OtherMountsAreNamedAndLeftAlone) {
  if (run("unshare -Urm true") != 0) GTEST_SKIP() << "no mount namespace: " << err;
  put(outside / "CLAUDE.md");
  put("AGENTS.md");
  put("GEMINI.md");
  must("mkdir -p shared .claude/skills");
  EXPECT_EQ(run("unshare -Urm sh -c \"mount --bind $OUTSIDE shared; mount --bind $OUTSIDE .claude/skills\n"
                "mount --bind $OUTSIDE/CLAUDE.md GEMINI.md; $POSTERN neutralize .\""),
            1);
  EXPECT_THAT(err, HasSubstr("shared: it is a mount point"));
  EXPECT_THAT(err, HasSubstr(".claude/skills: it is a mount point"));
  EXPECT_THAT(err, HasSubstr("GEMINI.md: cannot remove it"));
  EXPECT_TRUE(has(outside / "CLAUDE.md"));
  EXPECT_FALSE(has("AGENTS.md"));
}

}  // namespace
}  // namespace postern::neutral
