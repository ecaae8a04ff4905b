// However a task ends, what it wrote is kept or named.
#include "tests/sdk/task/task_scene.hpp"

namespace postern::test {
namespace {

class Losses : public TaskScene {
 protected:
  void expect_edit_kept(const TaskReport& report, Verdict verdict) {
    EXPECT_EQ(report.verdict, verdict) << report.reason;
    EXPECT_FALSE(report.patch);
    EXPECT_THAT(report.unjudged_patch.value_or(""), testing::StartsWith("UNJUDGED"));
    apply(report.unjudged_patch, "app");
    EXPECT_EQ(sh("cd app; git status --porcelain; cat old; git checkout -q ."), " M old\nedit\n");
  }

  void write_task(const std::string& script) {
    replace_file(folder / "task.yaml",
                 "{apiVersion: postern.dev/v1alpha1, kind: Task, metadata: {name: t}, spec: {tier: L1, "
                 "repository: {path: app}, mayChange: [old], command: [sh, -c, '" +
                     script + "']}}",
                 0644);
  }
};

TEST_F(Losses, ATaskThatFailsOrIsRefusedKeepsItsChanges) {
  expect_edit_kept(run("echo edit >old; exit 1"), Verdict::failed);
  expect_edit_kept(run("echo edit >old", {}), Verdict::forbidden_change);
  const TaskReport malformed = run(R"(echo edit >old; echo '{' >"$POSTERN_RESULT")");
  expect_edit_kept(malformed, Verdict::failed);
  EXPECT_EQ(std::tie(malformed.result, malformed.malformed_result), std::tuple(std::nullopt, "{\n"));
  EXPECT_FALSE(run("exit 1").unjudged_patch);
  EXPECT_FALSE(run("echo edit >old").unjudged_patch);
}

TEST_F(Losses, ATaskThatIsCutShortKeepsItsChanges) {
  const std::string script = "echo edit >old; echo started; sleep 9999";
  options.on_output = [](std::string_view) { throw std::runtime_error("enough"); };
  expect_edit_kept(run(script), Verdict::broken);
  std::stop_source source;
  options.stop = source.get_token();
  options.on_output = [&](std::string_view) { source.request_stop(); };
  expect_edit_kept(run(script), Verdict::broken);
  const TaskReport unstarted = run(script);
  EXPECT_EQ(std::tie(unstarted.reason, unstarted.unjudged_patch),
            std::tuple("the task was stopped", std::nullopt));
  options = {.program = POSTERN_PROGRAM};
  task.time_limit = std::chrono::seconds(2);
  expect_edit_kept(run(script), Verdict::timed_out);
}

TEST_F(Losses, WhatNoPatchCanHoldIsNamedAndTheRestIsKept) {
  const TaskReport report =
      run(R"(echo edit >old; chmod 0 old; mkfifo pipe; mkdir src/.git; echo x >src/.git/config
                                   truncate -s 257M big; truncate -s 65M "$POSTERN_RESULT")");
  expect_edit_kept(report, Verdict::forbidden_change);
  EXPECT_EQ(paths_of(report.not_kept), "../task/result.json big pipe src/.git/config ");
}

TEST_F(Losses, WhatLiesOutsideThePatchIsNamed) {
  task.ignore = {"src/cache/"};
  const TaskReport report = run(R"(
    git() { command git -c user.name=t -c user.email=t@t.test "$@"; }
    git switch -qc idea; echo idea >old; git commit -qam idea; git switch -qc shown HEAD~; echo x >old; git stash -q
    mkdir -p build/deep src/cache ../feature; echo 1 | tee build/a build/deep/b src/new.log src/cache/c ../task/notes "$POSTERN_RESULT")");
  EXPECT_EQ(report.verdict, Verdict::succeeded) << report.reason;
  EXPECT_EQ(paths_of(report.not_kept),
            "../feature ../task/notes .git/refs/heads/idea .git/refs/stash build/ src/cache/ src/new.log ");
  task.repository.reset();
  task.ignore.clear();
  EXPECT_EQ(paths_of(run("echo x >answer", {}).not_kept), "answer ");
}

TEST_F(Losses, AWorkspaceThatComesBackInPartDeletesNothing) {
  // The stream ends after one file, as when the sandbox is lost meanwhile.
  sh(R"(mkdir bin; printf '#!/bin/sh\n[ "$1" = -cf ] || exec /bin/tar "$@"; /bin/tar -cf - old | head -c 1024' >bin/tar; chmod +x bin/tar)");
  const std::string path = std::getenv("PATH");
  ::setenv("PATH", (folder.native() + "/bin:" + path).c_str(), 1);
  const TaskReport report = run("echo edit >old");
  ::setenv("PATH", path.c_str(), 1);
  expect_edit_kept(report, Verdict::broken);
  EXPECT_EQ(paths_of(report.not_kept), ". ");
}

TEST_F(Losses, NoRunTakesThePlaceOfAnEarlierOne) {
  write_task("echo first >old; echo 1 >$POSTERN_RESULT");
  sh(POSTERN_PROGRAM " task run task.yaml");
  write_task("echo second >old; echo x >new.log; exit 1");
  EXPECT_THAT(sh("! " POSTERN_PROGRAM " task run task.yaml"),
              AllOf(HasSubstr("unjudged patch  t.out/unjudged.patch"), HasSubstr("t.out/earlier/1"),
                    HasSubstr("new.log: git ignores it")));
  write_task("echo third >old; echo $$ >" + (folder / "started").native() + "; sleep 9999");
  EXPECT_EQ(sh("mkfifo started; " POSTERN_PROGRAM " task run task.yaml >/dev/null & cat started >/dev/null\n"
               "kill $!; kill $!; wait $! || echo $?"),
            "143\n");
  EXPECT_EQ(sh("cd t.out; grep -r '^+[a-z]' . | LC_ALL=C sort; cat earlier/1/result.json; LC_ALL=C ls"),
            "./earlier/1/changes.patch:+first\n./earlier/2/unjudged.patch:+second\n./unjudged.patch:+third\n"
            "1\nearlier\nreport.json\nunjudged.patch\n");
}

}  // namespace
}  // namespace postern::test
