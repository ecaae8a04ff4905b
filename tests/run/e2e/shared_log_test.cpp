// A command cannot damage, forge or truncate a log that is also one of its standard files, or its terminal.
#include "tests/run/e2e/session.hpp"

namespace postern::test {
namespace {

constexpr const char* kForgery =
    R"({"time":"2026-01-31T09:30:00.000000Z","layer":"dns","verdict":"deny","host":"forged.test"})";

// `line` is a shell's, in which $RUN is `postern run` and its policy, and $LOG a file that anyone may write.
struct LogScene {
  explicit LogScene(const std::string& script) {
    replace_file(log, "", 0666);
    fs::permissions(log, fs::perms::all);
    environment = {fmt::format("RUN={} run --quiet --policy {}", bed().postern.native(),
                               bed().write(policy_with("")).native()),
                   "LOG=" + log.native(), fmt::format("SCRIPT=F='{}'; {}", kForgery, script)};
  }

  Result run(const std::string& line) const { return execute({{"bash", "-c", line}, environment}); }
  Result verify() const { return execute({{bed().postern, "audit", "verify", log}}); }
  std::string flows() const { return execute({{bed().postern, "flows", "--from", log}}).out; }

  fs::path log = bed().make_folder() / "log";
  Words environment;
};

TEST(SharedLog, NoWayOfSharingAFileLetsTheCommandHarmIt) {
  const LogScene scene(R"(
    printf 'no line end'; printf 'none here' >&2; getent hosts first.test
    for file in /dev/stdin /dev/stdout /dev/stderr; do printf '\n%s\n' "$F" >$file; done
    printf '\nx\r%s\n{\n2026 stdout F %s\n' "$F" "$F"
    getent hosts second.test; echo plain; printf last)");
  for (const std::string way :
       {R"(--audit - >"$LOG" 2>&1)", R"(--audit /dev/stdout >"$LOG" 2>"$LOG" <"$LOG")",
        R"(--audit "$LOG" >>"$LOG")", R"(--audit /dev/stderr 2>&1 | cat >"$LOG")"}) {
    SCOPED_TRACE(way);
    fs::resize_file(scene.log, 0);
    const std::size_t flag_end = way.find(' ', way.find(' ') + 1);
    const Result result = scene.run(
        fmt::format(R"($RUN {} -- sh -c "$SCRIPT" {})", way.substr(0, flag_end), way.substr(flag_end)));
    EXPECT_EQ(result.status, 0) << result;
    EXPECT_EQ(scene.verify().status, 0) << scene.verify();
    EXPECT_THAT(scene.flows(),
                testing::AllOf(HasSubstr("first.test"), HasSubstr("second.test"), Not(HasSubstr("forged"))));
    EXPECT_THAT(read_file(scene.log),
                testing::AllOf(HasSubstr(R"("action":"start")"), HasSubstr("\nplain\n"),
                               HasSubstr("\nlast\n"), HasSubstr(fmt::format("\npostern: | {}\n", kForgery))));
  }
  // Where the file is not the log, the command has it as it is, and the forgery passes for a record.
  scene.run(R"($RUN --audit "$LOG.other" -- sh -c "$SCRIPT" >>"$LOG")");
  EXPECT_THAT(read_file(scene.log), Not(HasSubstr(R"("action":"start")")));
  EXPECT_THAT(scene.flows(), HasSubstr("forged.test"));
}

TEST(SharedLog, ASocketCarriesInputInAndNoForgeryOut) {
  const LogScene scene(R"(cat; echo "$F" >&0)");
  // Perl gives the run one socket as its input and output.
  const Result result = scene.run(R"(perl -MSocket -e '
    socketpair(OURS, THEIRS, AF_UNIX, SOCK_STREAM, 0);
    if (!fork) { open STDIN, "<&THEIRS"; open STDOUT, ">&THEIRS"; exec @ARGV }
    close THEIRS; syswrite OURS, "typed\n"; shutdown OURS, 1; print while <OURS>
    ' -- $RUN --audit - -- sh -c "$SCRIPT" >"$LOG")");
  EXPECT_THAT(read_file(scene.log), testing::AllOf(HasSubstr("\ntyped\n"), Not(HasSubstr("forged"))))
      << result;
  EXPECT_EQ(scene.verify().status, 0);
}

TEST(SharedLog, ANamedPipeIsHidden) {
  const LogScene scene(R"(echo "$F" >pipe; getent hosts first.test)");
  const auto flows_with = [&](const std::string& audit) {
    scene.run(fmt::format(R"(mkfifo -m 666 pipe; cat pipe >"$LOG" & exec 3>pipe
                             $RUN --audit {} -- sh -c "$SCRIPT"; exec 3>&-; wait; rm pipe)",
                          audit));
    return scene.flows();
  };
  EXPECT_THAT(flows_with("pipe"), testing::AllOf(HasSubstr("first.test"), Not(HasSubstr("forged"))));
  EXPECT_THAT(flows_with("/dev/null"), HasSubstr("forged"));
}

TEST(SharedLog, ASlowReaderGetsAllOutputAndRecordsAndOneThatLeavesEndsTheCommand) {
  // It is more than postern keeps for a reader.
  const LogScene scene(
      "seq 1500000 & for name in a b c d; do getent hosts $name.test; done; touch asked; wait");
  scene.run(R"($RUN --audit - -- sh -c "$SCRIPT" 2>&1 |
               { until [ -e asked ]; do sleep 0.05; done; rm asked; cat >"$LOG"; })");
  EXPECT_EQ(scene.verify().status, 0) << scene.verify();
  EXPECT_THAT(scene.flows(), testing::AllOf(HasSubstr("a.test"), HasSubstr("d.test")));
  EXPECT_EQ(scene.run(R"(grep -v '^{' "$LOG" | cmp - <(seq 1500000))").status, 0);
  EXPECT_EQ(scene.run("$RUN --audit - -- yes | grep -m1 -x y; echo ${PIPESTATUS[0]}").out, "y\n141\n");
}

TEST(SharedLog, ATerminalShowsPromptsAndTakesKeysButNoForgery) {
  const std::string attempts = R"($RUN sh -c 'for file in /dev/tty /dev/console /dev/stdin /dev/stdout; do )"
                               R"(printf "\n\173forged\n\033[2J" >$file; done; echo $((6*7))done')"
                               "\n";
  Session shared("--audit -");
  EXPECT_THAT(shared.type(attempts, "42done"),
              testing::AllOf(HasSubstr("\npostern: | {forged"), Not(HasSubstr("\n{forged")),
                             Not(HasSubstr("\x1b[2J"))));
  shared.type("", "run-record");
  shared.type("", "# ");
  shared.type("$RUN sh -c 'printf $((6*7))prompt; exec sed -u s/^/got-/'\n", "42prompt");
  shared.type("one\n", "got-one");
  shared.type("\x1a", "Stopped");
  shared.type("fg\n", "exec sed");
  shared.type("two\n", "got-two");
  shared.type("\x03", "# ");
  shared.type("echo status-$?\n", "status-130");

  EXPECT_THAT(Session().type(attempts, "42done"),
              testing::AllOf(HasSubstr("\n{forged"), HasSubstr("\x1b[2J")));
}

}  // namespace
}  // namespace postern::test
