// The completions in their shells, and the man page in groff.
#include "tests/evidence/e2e/evidence.hpp"

namespace postern::test {
namespace {

std::string completions(const std::string& shell_name, const std::string& line) {
  const std::string script = bed().write(postern_says({"completion", shell_name}).out);
  const std::map<std::string, std::string> asks{
      {"bash",
       R"(source {0}; COMP_WORDS=({1}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _postern postern "${{COMP_WORDS[-1]}}"; echo "${{COMPREPLY[@]}}")"},
      {"zsh",
       R"(compdef() {{ :; }}; compadd() {{ echo ${{(M)@:#$words[CURRENT]*}}; }}; source {0}; words=({1}); CURRENT=$#words; _postern)"},
      {"fish", R"(source {0}; complete -C '{1}' | cut -f 1)"}};
  const Result result =
      execute({{shell_name, "-c", fmt::format(fmt::runtime(asks.at(shell_name)), script, line)},
               {"HOME=" + bed().make_folder().native()}});
  EXPECT_EQ(result.err, "") << shell_name;
  return result.out;
}

TEST(Manual, CompletesCommandsAndFlagsInEachShell) {
  for (const char* name : {"bash", "zsh", "fish"}) {
    EXPECT_EQ(completions(name, "postern flo"), "flows\n") << name;
    EXPECT_EQ(completions(name, "postern policy sug"), "suggest\n") << name;
    EXPECT_EQ(completions(name, "postern audit verify log --str"), "--strict\n") << name;
  }
  EXPECT_EQ(postern_says({"completion", "csh"}).status, 2);
}

TEST(Manual, HasNestedCommandsAndNoWarningFromGroff) {
  const Result page = execute(
      {.words = {"groff", "-man", "-ww", "-Tascii", "-P-cbou"}, .input = postern_says({"manual"}).out});
  EXPECT_EQ(page.err, "");
  EXPECT_THAT(page.out, testing::AllOf(HasSubstr("postern policy explain FILE METHOD URL"),
                                       HasSubstr("--signing-key FILE")));
}

TEST(Manual, GivesTheExitStatusesOfTasks) {
  EXPECT_THAT(postern_says({"manual"}).out,
              testing::AllOf(HasSubstr("127 if it is not found"), HasSubstr("4 for a forbidden change"),
                             HasSubstr("124 if it timed out")));
}

}  // namespace
}  // namespace postern::test
