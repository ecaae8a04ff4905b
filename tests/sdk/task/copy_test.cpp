// What a task gets of a repository on this machine, and where its patch then applies.
#include "sdk/task/plan.hpp"
#include "tests/sdk/task/task_scene.hpp"

namespace postern::test {
namespace {

class Copies : public TaskScene {
 protected:
  Copies() { task.result = "seen"; }

  // The result lists the files that the command found.
  TaskReport look(const std::string& then = "") {
    TaskReport report = run(
        R"(find . -path ./.git -prune -o -type f -printf '%P\n' | LC_ALL=C sort | xargs >"$POSTERN_RESULT"; )" +
        then);
    EXPECT_EQ(report.verdict, Verdict::succeeded) << report.reason;
    return report;
  }
};

TEST_F(Copies, ASubfolderComesWithoutItsIgnoredFilesAndItsPatchApplies) {
  sh("cd app; echo .env >>.gitignore; git commit -qam second; echo secret | tee src/.env src/untracked");
  task.repository->path = folder / "app/src";
  const TaskReport report = look("echo two >>a; echo new | tee b new.log");
  EXPECT_EQ(report.result, "a\n");
  EXPECT_EQ(report.folder + report.commit + "\n", "src/" + sh("git -C app rev-parse HEAD"));
  EXPECT_EQ(paths_of(report.not_kept), "new.log ");
  for (const char* where : {"app", "app/src"}) {
    apply(report.patch, where);
    EXPECT_EQ(sh("cd app; cat src/a src/b; git checkout -q .; rm src/b"), "one\ntwo\nnew\n") << where;
  }
}

TEST_F(Copies, AFolderThatTheCommitLacksIsNotCopied) {
  sh("cd app; ln -s ../app/src way; git add way; git commit -qm link; rm way; mkdir build way");
  for (const char* path : {"app/build", "app/way", "app/.git/refs"}) {
    task.repository->path = folder / path;
    EXPECT_THAT(run("true").reason, HasSubstr("is no folder of HEAD")) << path;
  }
}

TEST_F(Copies, TheWholeRepositoryIsHiddenFromTheSandbox) {
  sh("git -C app worktree add -q ../linked");
  const fs::path real = fs::canonical(folder);
  task.command = {"true"};
  task.repository->path = folder / "linked/src";
  EXPECT_THAT(harness::plan_sandbox(task).hidden, testing::ElementsAre(real / "linked", real / "app/.git"));
}

TEST_F(Copies, APlainFolderComesWithoutIgnoredFilesSecretsOrGitsSettings) {
  sh(R"(mkdir -p plain/sub/cache plain/hollow; cd plain; git init -q inner; echo 1 >inner/file; git -C inner add .
        git -C inner commit -qm first; printf '.env\ncache/\n' >.gitignore
        echo x | tee a .env sub/.env sub/b sub/cache/c key signing inner/untracked)");
  raise_to_l3();
  task.repository->path = folder / "plain";
  task.sandbox.secrets["k"] = {SecretSource::Kind::file, folder / "plain/key"};
  task.sandbox.hidden = {folder / "plain/signing"};
  const TaskReport report = look("test -d hollow; echo y | tee -a sub/b inner/file");
  EXPECT_EQ(report.result, ".gitignore a inner/file sub/b\n");
  EXPECT_EQ(paths_of(report.not_copied), ".env key signing sub/.env sub/cache ");
  apply(report.patch, "plain");
  EXPECT_EQ(sh("cat plain/sub/b plain/inner/file"), "x\ny\n1\ny\n");
}

TEST_F(Copies, SubmodulesAreIncludedWhereTheyAreCheckedOutOrElseNamed) {
  sh(R"(add() { git -C $1 -c protocol.file.allow=always submodule -q add "$PWD/$2" $3; git -C $1 commit -qm $3; }
        for name in leaf lib; do git init -q $name; echo $name >$name/file; git -C $name add .; git -C $name commit -qm a; done
        add lib leaf leaf; add app lib dir/lib; add app leaf dir/absent; cd app
        git -c protocol.file.allow=always submodule -q update --init --recursive; git submodule -q deinit dir/absent
        echo secret >dir/lib/.env)");
  EXPECT_THAT(look(R"sh(test -z "$(git status --porcelain)")sh").result.value_or(""),
              HasSubstr("dir/lib/leaf/file"));
  task.repository->path = folder / "app/dir";
  const TaskReport report = look("echo more >>lib/leaf/file");
  EXPECT_EQ(report.result, "file lib/.gitmodules lib/file lib/leaf/file\n");
  EXPECT_EQ(paths_of(report.not_copied), "absent ");
  apply(report.patch, "app");
  EXPECT_EQ(sh("cat app/dir/lib/leaf/file"), "leaf\nmore\n");
}

TEST_F(Copies, APatchAppliesThroughGitsConversions) {
  sh(R"(cd app; printf 'dos text eol=crlf\nmarked ident\nwide working-tree-encoding=UTF-16LE\n' >.gitattributes
        echo a >dos; echo '$Id$' >marked; printf 'a\0\n\0' >wide; git add .; git commit -qm converted
        rm dos marked; git checkout -q .)");
  apply(look(R"(printf 'b\r\n' >>dos; echo b | tee -a marked wide)").patch, "app");
  EXPECT_EQ(sh("cd app; git add .; git show :dos :marked :wide"), "a\nb\n$Id$\nb\na\nb\n");
}

TEST_F(Copies, NeutralisingTakesNothingFromWhatAPatchIsComparedWith) {
  sh(R"(cd app; mkdir .claude; echo local >.claude/.gitignore; echo orders >CLAUDE.md; echo AIDER_LOAD=x >.env
        mkdir docs; echo page >docs/agent.md; git add .; git commit -qm tools)");
  raise_to_l3();
  apply(look("grep -q DISARMED_ .env; rm .env; echo more | tee -a docs/agent.md new").patch, "app");
  EXPECT_EQ(sh("git -C app status --porcelain"), " D .env\n M docs/agent.md\n?? new\n");
  EXPECT_EQ(objections(run("echo x >docs/agents.md; echo GEMINI_SYSTEM_MD=x >src/.env")),
            "docs/agents.md src/.env ");
  apply(run("echo other >CLAUDE.md").unjudged_patch, "app");
  EXPECT_EQ(sh("cat app/CLAUDE.md"), "other\n");
}

}  // namespace
}  // namespace postern::test
