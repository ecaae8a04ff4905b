// Whole tasks at L1, which needs no root: what comes back, and what fails them.
#include <csignal>

#include "tests/sdk/task/task_scene.hpp"

namespace postern::test {
namespace {

using Patches = TaskScene;

TEST_F(Patches, ApplyToTheOriginalCommitWhateverChanged) {
  const std::string script = R"sh(
    echo two >>src/a; rm old; chmod +x tool; printf 'x\r\nz' >crlf; printf '\0\2\377' >blob; : >empty
    rm link; ln -s ../tool src/link; echo was-a-link >link; ln tool hard
    rm -r dir; echo now-a-file >dir; rm becomes-dir; mkdir becomes-dir; echo x >becomes-dir/x
    for name in 'a b' '"q"' 'back\slash' -dash ':(top)magic' '*' "$(printf 'new\nline\t\377\303\251')"; do
      echo odd >"./$name"
    done
    long=$(printf '%0200d' 7); mkdir -p $long/$long; echo deep >$long/$long/$long; ln -s $long/$long/$long far)sh";
  const TaskReport report = run(script);
  ASSERT_EQ(report.verdict, Verdict::succeeded) << report.reason;
  EXPECT_EQ(report.commit + "\n", sh("git -C app rev-parse HEAD"));
  EXPECT_EQ(sh("git -C app status --porcelain"), "");
  replace_file(folder / "changes.patch", *report.patch, 0644);
  EXPECT_EQ(sh("git clone -q app patched; cd patched; git apply --index ../changes.patch; git write-tree"),
            sh("git clone -q app direct; cd direct; " + script + "; git add -A; git write-tree"));
}

TEST_F(Patches, AChangeOutsideThePermittedPathsFailsTheTask) {
  EXPECT_EQ(
      run("echo x >src/a; mkdir -p x/y; echo >x/y/go.mod; echo >go.mod", {"src/*", "**/go.mod"}).verdict,
      Verdict::succeeded);
  const TaskReport report =
      run("echo x >src/a; mkdir src/b; echo >src/b/c; rm old; chmod +x tool; exit 1", {"src/*"});
  EXPECT_EQ(report.verdict, Verdict::forbidden_change);
  EXPECT_EQ(objections(report), "old src/b/c tool ");
  EXPECT_FALSE(report.patch);
  EXPECT_EQ(run("touch src/a; mkdir hollow", {}).patch, "");
}

TEST_F(Patches, CarryNoWayOutOfTheRepository) {
  const TaskReport report = run(R"(
    ln -s /etc/hostname absolute; ln -s ../../x src/above; ln -s dir/.. round; ln -s .git/config into; mkfifo pipe
    mkdir src/.git .GIT 'git~1'; echo x | tee src/.git/config .GIT/config 'git~1/config' .git/config
    ln -s ../old src/fine)");
  EXPECT_EQ(objections(report),
            ".GIT/config absolute git~1/config into pipe round src/.git/config src/above ");
}

TEST_F(Patches, CarryNoWayOutThroughALinkThatWasThere) {
  sh("cd app; ln -s / dir/root; ln -s .git git; git add .; git commit -qm links");
  EXPECT_EQ(
      objections(run("ln -s dir/root/etc out; ln -s git/config into; ln -s link fine; ln -s loop loop")),
      "into loop out ");
}

TEST_F(Patches, NothingThatTheCommandWroteIsRun) {
  const std::string mark = folder / "ran";
  const std::string script = "git config core.fsmonitor 'touch " + mark +
                             "'; git config diff.x.textconv 'touch " + mark +
                             "'; echo '* diff=x' >.gitattributes; echo x >old";
  const TaskReport report = run(script);
  EXPECT_THAT(report.patch.value_or(report.reason), HasSubstr("-gone\n+x\n"));
  EXPECT_FALSE(fs::exists(mark));
  sh("git clone -q app plain; cd plain; " + script + "; git diff");
  EXPECT_TRUE(fs::exists(mark));
}

TEST_F(Patches, OnlyTheOriginalIgnoreRulesCount) {
  task.ignore = {"cache/"};
  const TaskReport report = run(R"(
    mkdir build cache; echo x | tee build/out new.log cache/x tracked.log hidden; echo hidden >>.gitignore)",
                                {".gitignore"});
  EXPECT_EQ(objections(report), "hidden tracked.log ");
  EXPECT_EQ(report.ignored_changes, 3);
}

TEST_F(Patches, TakeACommitOrAPlainFolder) {
  sh("cd app; git tag v1; echo later >old; git commit -qam second; echo dirty >old; echo secret >local.log");
  const std::string look = R"sh(echo "\"$(cat old)$(cat local.log || :)\"" >"$POSTERN_RESULT")sh";
  EXPECT_EQ(run(look).result, "\"later\"\n");
  task.repository->ref = "v1";
  EXPECT_EQ(run(look).result, "\"gone\"\n");
  task.repository->ref = "absent";
  EXPECT_THAT(run(look).reason, HasSubstr("cannot take absent from"));
  task.repository->ref = "HEAD";
  sh("rm -rf app/.git");
  EXPECT_EQ(run(look).result, "\"dirty\"\n");
}

TEST_F(Patches, AFailedCommandGivesItsResultButNoPatch) {
  task.input = "[1]";
  const TaskReport failed = run(R"(cp "$POSTERN_INPUT" "$POSTERN_RESULT"; echo x >old; exit 9)");
  EXPECT_EQ(std::tie(failed.verdict, failed.exit_status, failed.result, failed.patch),
            std::tuple(Verdict::failed, 9, "[1]", std::nullopt));
  task.result = "answer.json";
  EXPECT_EQ(run("true").reason, "the command left no answer.json");
  EXPECT_THAT(run(R"(ln -s "$POSTERN_INPUT" "$POSTERN_RESULT")").reason, HasSubstr("is a link"));
  EXPECT_THAT(run(R"(echo '{' >"$POSTERN_RESULT")").reason, HasSubstr("answer.json is not JSON"));
  task.time_limit = std::chrono::seconds(1);
  EXPECT_EQ(run("sleep 9999").verdict, Verdict::timed_out);
}

TEST_F(Patches, WorkInAProgramThatIgnoresItsChildren) {
  ::signal(SIGCHLD, SIG_IGN);
  const TaskReport report = run("echo x >old; exit 2");
  ::signal(SIGCHLD, SIG_DFL);
  EXPECT_EQ(report.exit_status, 2);
  EXPECT_EQ(report.changes.size(), 1);
}

TEST_F(Patches, TheCommandLineGivesStatusesFilesAndOnlyText) {
  const auto postern = [&](const std::string& spec, const std::string& verb = "run --output out") {
    replace_file(folder / "task.yaml",
                 "{apiVersion: postern.dev/v1alpha1, kind: Task, metadata: {name: t}, spec: {" + spec + "}}",
                 0644);
    return sh(POSTERN_PROGRAM " task " + verb + " task.yaml 2>&1 && echo [0] || echo [$?]; ls out");
  };
  const std::string task =
      R"(tier: L1, repository: {path: app}, command: [sh, -c, 'printf "\033[2J"; echo >old'])";
  EXPECT_THAT(postern(task + ", mayChange: [old]"),
              AllOf(HasSubstr("| \\x1b[2J\n"), HasSubstr("[0]\nchanges.patch\nreport.json\n")));
  EXPECT_THAT(postern(task), AllOf(HasSubstr("old  NOT PERMITTED"),
                                   HasSubstr("[4]\nearlier\nreport.json\nunjudged.patch\n")));
  EXPECT_THAT(postern(task, "check --json"), AllOf(HasSubstr(R"("verdict":"valid")"), HasSubstr("[0]")));
  EXPECT_THAT(postern("tier: L1, command: [false]"), HasSubstr("[1]"));
  EXPECT_THAT(postern("tier: L1, command: [echo, 'a ##vso[b] ## c']"), HasSubstr("| a #\\x23vso[b] ## c\n"));
  sh("ln -s out t.out");
  EXPECT_THAT(postern("tier: L1, command: [true]", "run"), HasSubstr("t.out is a link"));
  EXPECT_THAT(postern("tier: L1, command: [sleep, 9999], timeLimit: 1s"), HasSubstr("[124]"));
  EXPECT_THAT(postern("tier: L2, command: [true]", "run --json"),
              AllOf(HasSubstr(R"("refused")"), HasSubstr("[3]")));
}

TEST_F(Patches, ASandboxClosesItselfAtTheEndOfItsLifetime) {
  const std::unique_ptr<Driver> driver = make_local_driver({.program = POSTERN_PROGRAM});
  EXPECT_THAT(failure_of([&] {
                driver->start({.tier = Tier::l1, .lifetime = std::chrono::seconds(1)});
                driver->run({.command = {"sleep", "9999"}});
              }),
              HasSubstr("end of its lifetime"));
  EXPECT_FALSE(fs::exists(driver->workspace()));
}

TEST_F(Patches, CheckAndRunBothRefuseAResultNamedAsPosternsOwnFile) {
  const auto postern = [&](const std::string& verb, const std::string& result) {
    replace_file(folder / "task.yaml",
                 "{apiVersion: postern.dev/v1alpha1, kind: Task, metadata: {name: t}, "
                 "spec: {tier: L1, command: [true], result: " +
                     result + "}}",
                 0644);
    return sh(POSTERN_PROGRAM " task " + verb + " task.yaml 2>&1 && echo [0] || echo [$?]");
  };
  for (const char* verb : {"check", "run"}) {
    for (const char* name :
         {"report.json", "changes.patch", "audit.jsonl", "run-record.json", "unjudged.patch", "earlier"})
      EXPECT_THAT(postern(verb, name), AllOf(HasSubstr("cannot be named"), HasSubstr("[3]"))) << verb << name;
  }
  EXPECT_THAT(postern("check", "answer.json"), HasSubstr("[0]"));
}

TEST_F(Patches, AtL3MayNotChangeWhatANeutralisedLinkLeadsTo) {
  sh("cd app; ln -s src/a CLAUDE.md; ln -s dir .claude; git add -f .; git commit -qm links");
  raise_to_l3();
  const TaskReport harmless = run("echo x >old");
  EXPECT_EQ(harmless.verdict, Verdict::succeeded) << harmless.reason;
  EXPECT_THAT(harmless.neutralized, testing::IsSupersetOf({".claude", "CLAUDE.md"}));
  const TaskReport report = run("echo x | tee old src/a dir/settings.json");
  EXPECT_EQ(report.verdict, Verdict::forbidden_change);
  EXPECT_EQ(objections(report), "dir/settings.json src/a ");
  EXPECT_THAT(report.reason, HasSubstr("through the link"));
  EXPECT_FALSE(report.patch);
}

}  // namespace
}  // namespace postern::test
