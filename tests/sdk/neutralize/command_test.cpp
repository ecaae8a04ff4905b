#include "tests/sdk/neutralize/checkout.hpp"

namespace postern::neutral {
namespace {

using NeutralizeCommand = Checkout;

TEST_F(NeutralizeCommand, ReportsWhatItWouldDoAndWhatItDid) {
  put("CLAUDE.md");
  put("bot.txt");
  put(".git/hooks/pre-push");
  EXPECT_EQ(must("$POSTERN neutralize --dry-run --also 'bot.*' ."),
            "would remove CLAUDE.md (Claude Code)\nwould remove bot.txt (your pattern)\n"
            "would disarm .git/hooks/pre-push: a hook\n");
  EXPECT_EQ(
      must("$POSTERN neutralize . --json --also 'bot.*'"),
      R"({"dryRun":false,"removed":[{"path":"CLAUDE.md","tool":"Claude Code"},{"path":"bot.txt","tool":null}],)"
      R"("disarmed":[{"path":".git/hooks/pre-push","what":"a hook"}],"failures":[]})"
      "\n");
  EXPECT_EQ(must("$POSTERN neutralize ."), "nothing to remove or disarm\n");
}

TEST_F(NeutralizeCommand, HostileNamesStayText) {
  put("\x1b[2J\n\xff/CLAUDE.md");
  put("\u00e9\u009b/CLAUDE.md");
  put("\x1b]0;/.git/config", "[");
  EXPECT_EQ(run("$POSTERN neutralize --dry-run ."), 1);
  EXPECT_EQ(out,
            "would remove \\x1b[2J\\x0a\\xff/CLAUDE.md (Claude Code)\nwould remove "
            "\u00e9\\xc2\\x9b/CLAUDE.md (Claude Code)\n");
  EXPECT_THAT(err, HasSubstr("\\x1b]0;/.git/config: line 1"));
  EXPECT_EQ(run("$POSTERN neutralize --json ."), 1);
  EXPECT_THAT(out, HasSubstr(R"("\\x1b[2J\\x0a\\xff/CLAUDE.md")"));
  EXPECT_THAT(out, HasSubstr("\"\u00e9\\u009b/CLAUDE.md\""));
  EXPECT_THAT(out, HasSubstr(R"("failures":[{"path":"\u001b]0;/.git/config")"));
}

TEST_F(NeutralizeCommand, ReadsAPatternFileHoweverItWasSaved) {
  put("a b");
  put("c");
  put("d");
  for (const std::string saving :
       {"cat", "sed 's/$/\\r/'", "iconv -t UTF-16", "sed '1s/^/\\xef\\xbb\\xbf/'"}) {
    EXPECT_EQ(must("$POSTERN neutralize . --dry-run --also-from <(printf ' a b \\n\\n# d\\nc  # d' | " +
                   saving + ")"),
              "would remove a b (your pattern)\nwould remove c (your pattern)\n")
        << saving;
  }
}

TEST_F(NeutralizeCommand, ARefusalChangesNothing) {
  put("CLAUDE.md");
  const std::tuple<const char*, int, const char*> cases[] = {
      {"$POSTERN neutralize", 2, "name the directory"},
      {"$POSTERN neutralize . --list", 2, "--dry-run"},
      {"$POSTERN neutralize missing", 1, "cannot open missing"},
      {"$POSTERN neutralize CLAUDE.md", 1, "Not a directory"},
      {"$POSTERN neutralize . --also ../x", 1, "the pattern \"../x\""},
      {"$POSTERN neutralize . --also-from missing", 1, "cannot open the pattern file"},
      {"HOME=$PWD $POSTERN neutralize .", 1, "is a home directory"},
      {"ln -s tree ../link; HOME=$PWD $POSTERN neutralize ../link/", 1, "is a home directory"},
      {"$POSTERN neutralize ..", 1, "holds a home directory"}};
  for (const auto& [script, status, message] : cases) {
    EXPECT_EQ(run(script), status) << script;
    EXPECT_THAT(err, HasSubstr(message));
    ASSERT_TRUE(has("CLAUDE.md")) << script;
  }
}

TEST_F(NeutralizeCommand, ListsThePatternsThatTheManualLists) {
  const std::string listed = must("$POSTERN neutralize --list");
  const std::string manual = read_file(POSTERN_SOURCE_DIR "/docs/neutralize.md");
  for (const auto& [tool, pattern] : built_in_neutralize_patterns()) {
    EXPECT_NE(listed.find(fmt::format(" {}\n", pattern)), listed.npos) << pattern;
    EXPECT_NE(manual.find(fmt::format("`{}`", pattern)), manual.npos) << pattern;
  }
  EXPECT_THAT(must("$POSTERN neutralize --list --json"),
              HasSubstr(R"({"tool":"Claude Code","pattern":"CLAUDE.md"})"));
}

}  // namespace
}  // namespace postern::neutral
