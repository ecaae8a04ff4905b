"""Everyday git under `postern run`: it works inside, and its results are there afterwards."""

import fcntl
import os
import signal
from pathlib import Path

import testbed
from developer import APP, HOME, LOCAL, UID, DeveloperTest

STATE = "git for-each-ref; git status -sb; git stash list; git log -g --format=%gs main; git fsck --no-dangling"


def children_of(pid):
    return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()


def keeper_of(run):
    return next(pid for pid in children_of(run.pid) if Path(f"/proc/{pid}/cmdline").read_text() == "postern-keeper\0")


class WorkspaceGit(DeveloperTest):
    def same_afterwards(self, script, look=STATE, folder=APP, **options):
        seen = self.quietly_inside(f"({script}) >&2; {look}", folder, **options)
        self.assertEqual(self.outside(look, folder), seen)
        return seen

    def test_identity_and_ignored_files_are_the_users_but_helpers_are_not(self):
        self.outside("""
            git config --global includeIf.gitdir:~/src/.path work.inc
            git config --global includeIf.gitdir:~/other/.path other.inc
            git config -f ~/work.inc user.email work@example.test
            git config -f ~/other.inc user.email other@example.test
            git config --global credential.helper store
            git config --global http.extraHeader 'Authorization: hidden'
            git config --global url.https://hidden@example.test/.insteadOf https://example.test/
            mkdir -p ~/.config/git; echo '*.default' >~/.config/git/ignore""")
        settings = self.quietly_inside("touch a.default a.own; git add -A; git commit -qm one; git config --global -l")
        self.assertNotRegex(settings, "credential|hidden")
        self.assertEqual(self.outside("git show --name-only --format='%an %ae'").split(),
                         ["Dev", "work@example.test", "a.own"])
        self.outside("git config --global core.excludesFile '~/ignored'; echo '*.own' >~/ignored")
        self.quietly_inside("touch b.own; git add -A; git commit -qm two")
        self.assertEqual(self.outside("git show --name-only --format="), "a.default")

    def test_root_without_sudo_lends_its_identity(self):
        testbed.call("chown", "-R", f"{testbed.NOBODY}", APP)
        self.assertEqual(self.quietly_inside("commit next; git log -1 --format=%an", SUDO_UID="0", HOME=str(HOME)), "Dev")

    def test_remotes_branches_tags_stashes_and_reflogs(self):
        self.outside("""git init -q --bare ../remote.git; git branch old; git branch gone; git tag -am packed packed
                        git pack-refs --all; git branch loose; echo '# my comment' >>.git/config""")
        look = f"{STATE}; git config --local -l | sort"
        self.inside("git remote add origin ../remote.git")
        seen = self.same_afterwards("""
            commit second; git push -qu origin main old
            git branch -u origin/old old; git branch -m old old/new; git branch -D gone loose; git tag -d packed
            git tag -am tag v1; for n in 1 2; do echo $n >first; git stash -q; done; echo staged >third; git add third
            """, look, flags=["--rw", HOME / "src/remote.git"])
        for part in "main...origin/main", "branch.old/new.merge", "remote.origin.url", "stash@{1}", "A  third", "commit: second":
            self.assertIn(part, seen)
        self.assertNotRegex(seen, "gone|loose|packed")
        self.assertIn("# my comment", (APP / ".git/config").read_text())
        self.assertEqual(self.outside("git -C ../remote.git log -1 --format=%s"), "second")
        self.assertNotIn("origin", self.same_afterwards("git remote remove origin; git stash clear", look))

    def test_gc_in_both_object_formats(self):
        for name in "sha1", "sha256":
            with self.subTest(name):
                self.outside(f"repository ../{name} --object-format={name}; git -C ../{name} branch gone")
                seen = self.same_afterwards("commit second; git branch new; git branch -D gone; git gc -q --prune=now; "
                                            "commit third", f"{STATE}; git log --format=%s", APP.with_name(name))
                self.assertRegex(seen, "(?s)heads/new.*third\nsecond\nfirst")

    def test_a_shallow_sparse_clone_with_a_split_index(self):
        self.outside("""mkdir a b; commit a/file; commit b/file; git clone -q --depth 1 file://$PWD ../thin
                        git -C ../thin config core.splitIndex true; git -C ../thin update-index --split-index""")
        seen = self.same_afterwards("git fetch -q --unshallow; git sparse-checkout set a; commit a/more",
                                    f"{STATE}; git ls-files -t; git log --format=%s", APP.with_name("thin"), flags=["--ro", APP])
        self.assertRegex(seen, "(?s)S b/file.*\na/file\nfirst$")

    def test_a_merge_or_rebase_left_half_done_goes_on_at_either_side(self):
        self.outside("""git switch -qc side; echo side >first; git commit -qam side; commit more; git tag start
                        git switch -q main; echo main >first; git commit -qam main; git switch -q side""")
        for command in "merge", "rebase", "rebase --apply", "cherry-pick":
            with self.subTest(command):
                begin = f"git reset -q --hard start; ! git {command} main"
                end = f"echo both >first; git add first; GIT_EDITOR=true git {command.split()[0]} --continue"
                self.assertIn("both modified", self.same_afterwards(begin, "git status"))
                self.outside(end)
                self.outside(begin)
                self.assertEqual(self.same_afterwards(end, "git status"),
                                 "On branch side\nnothing to commit, working tree clean")

    def test_submodules_are_checked_out_added_and_changed(self):
        self.outside(f"""repository ../inner; repository ../lib; cd ../lib; {LOCAL} submodule -q add ../inner
                         git commit -qm inner; cd ../app; {LOCAL} submodule -q add ../lib vendor/lib
                         git commit -qm lib; git clone -q $PWD ../clone""")
        clone, flags = APP.with_name("clone"), ["--ro", APP.with_name("lib"), "--ro", APP.with_name("inner")]
        look = "git status -s; git submodule status --recursive; git -C vendor/lib log --format=%s"
        run = self.start_until_pause(f"{LOCAL} submodule -q update --init --recursive; pause", clone, flags)
        self.assertEqual(self.outside("git status -s", clone), "")
        self.finish(run)
        self.assertEqual(self.said, "")
        self.assertEqual((clone / "vendor/lib/inner/first").read_text(), "first\n")
        seen = self.same_afterwards(f"""{LOCAL} submodule -q add {APP.with_name("inner")} added
            (cd vendor/lib; commit change); commit vendor/file; git mv vendor/file moved; git commit -qam all""",
                                    look, clone, flags=flags)
        self.assertRegex(seen, r"(?s)^\w+ added .* vendor/lib/inner .*change\ninner\nfirst$")
        self.same_afterwards("commit again", "git status -s; git log --format=%s", clone / "vendor/lib")

    def test_linked_worktrees_are_started_in_and_made(self):
        self.outside("git worktree add -q ../feature; git worktree add -q ../unseen")
        feature = APP.with_name("feature")
        self.quietly_inside(f"commit second; git worktree prune; test ! -e {APP}/first", feature)
        self.assertEqual(self.outside("git log -1 --format=%s feature; git -C ../unseen status -s"), "second")
        self.same_afterwards("git worktree add -q trees/new; cd trees/new; commit third; echo x >staged; git add staged",
                             "git -C trees/new status -sb; git log --format=%s new")

    def test_worktrees_inside_a_bare_repository(self):
        self.outside("git clone -q --bare . ../bare.git; git -C ../bare.git worktree add -q main")
        bare = APP.with_name("bare.git")
        self.quietly_inside("commit second", bare / "main")
        self.quietly_inside("cd main; commit third", bare)
        self.assertEqual(self.outside("git status -s; git log --format=%s", bare / "main"), "third\nsecond\nfirst")

    def test_a_start_from_a_sub_folder_writes_only_there(self):
        self.outside("mkdir sub; commit sub/file")
        self.same_afterwards("echo new >file; git add -A; git commit -qm second; ! touch ../first", folder=APP / "sub")
        self.assertEqual(self.outside("git show --name-status --format="), "M\tsub/file")

    def test_around_a_sub_folder_only_the_tracked_files_are_shown(self):
        self.outside(f"""mkdir -p sub lib/cache new/sub tools; commit sub/file; commit lib/file; repository ../inner
                         {LOCAL} submodule -q add ../inner; echo .env >.gitignore; git add -A; git commit -qm ignore
                         for name in .env notes lib/.env lib/cache/x inner/.env sub/.env new/x tools/x; do
                             echo private >$name; done""")
        look = "cd $(git rev-parse --show-toplevel); grep -rlx private . | sort; ls lib; git status -s"
        self.assertEqual(self.inside(look, APP / "sub").split(), ["./sub/.env", "file"])
        self.assertEqual(self.inside(look, APP / "new/sub", ["--ro", APP / "tools"]).split(),
                         ["./tools/x", "file", "??", "tools/"])
        self.assertEqual(self.inside("grep -rlx private . | wc -l"), "8")

    def test_a_setting_that_would_redirect_the_users_push_is_named(self):
        self.outside("git remote add origin https://example.test/app.git")
        self.quietly_inside("git config branch.main.remote origin")
        for name, value in (("remote.origin.url", "https://other.test/"), ("remote.pushdefault", "other"),
                            ("branch.main.remote", "https://other.test/"), ("remote.origin.mirror", "true")):
            self.inside(f"git config {name} {value}")
            self.assertIn(f"the sandbox set {name} in", self.said)

    def test_a_pointer_to_a_strangers_repository_does_not_share_it(self):
        self.outside(f"mkdir ../stray; echo gitdir: {APP}/.git >../stray/.git; git -C ../stray log")
        self.inside(f"test ! -e {APP}/.git", APP.with_name("stray"))

    def test_a_folder_of_repositories_and_new_clones(self):
        self.outside("repository ../group/other")
        look = "for each in app group/other copy new; do git -C $each log --format=%s; git -C $each fsck; done"
        seen = self.same_afterwards("(cd app; commit a); (cd group/other; commit b); git clone -q app copy; repository new",
                                    look, APP.parent)
        self.assertEqual(seen.split(), ["a", "first", "b", "first", "a", "first", "first"])

    def test_a_clone_or_a_copy_outlives_its_source(self):
        self.inside("git clone -q app clone; git clone -q --mirror app mirror.git; cp -a app copy", APP.parent)
        look = "rm -rf app; for each in clone mirror.git copy; do git -C $each log --format=%s; done"
        self.assertEqual(self.outside(look, APP.parent).split(), ["first"] * 3)

    def test_objects_that_are_borrowed_by_a_relative_path(self):
        self.outside("git clone -q --shared app b; echo ../../../app/.git/objects >b/.git/objects/info/alternates", APP.parent)
        self.assertEqual(self.same_afterwards("cd b; commit second", "git -C b log --format=%s", APP.parent), "second\nfirst")

    def test_a_rebase_leaves_out_what_upstream_has_dropped(self):
        self.outside("""git clone -q app clone; (cd app; commit dropped); (cd clone; git pull -q; commit mine)
                        (cd app; git reset -q --hard @~; commit other); git -C clone fetch -q""", APP.parent)
        seen = self.same_afterwards("git rebase -q", "git log --format=%s", APP.with_name("clone"))
        self.assertEqual(seen.split(), ["mine", "other", "first"])

    def test_tracked_hooks_hold_up_no_other_work(self):
        self.outside("""mkdir tools; commit tools/note; git config core.hooksPath tools
                        git switch -qc side; commit tools/more; git switch -q main; commit second""")
        self.inside("commit third; git merge -q --no-edit side; git switch -qc next; commit fourth")
        self.assertEqual(self.outside("git branch --show-current; git ls-files").split(),
                         ["next", "first", "fourth", "second", "third", "tools/more", "tools/note"])

    def test_a_tracked_bare_repository_looks_unchanged(self):
        self.outside("git clone -q --bare . fixture.git; cd fixture.git; hook hooks/update; cd ..; git add -A; git commit -qm x")
        self.assertEqual(self.same_afterwards("git -C fixture.git log; git add -A", "git status -s"), "")

    def test_lfs_objects_go_both_ways(self):
        self.outside("git lfs install; git lfs track '*.bin'; git add -A; commit old.bin")
        self.quietly_inside("rm old.bin; git checkout -q old.bin; grep -q old.bin old.bin; commit new.bin")
        self.assertEqual(self.outside("rm *.bin; git checkout -q .; cat *.bin; git lfs ls-files -n").split(),
                         ["new.bin", "old.bin"] * 2)
        self.outside("git init -q --bare ../remote.git; git remote add origin file://$PWD/../remote.git")
        self.quietly_inside("rm *.bin; git push -q origin main", flags=["--rw", HOME / "src/remote.git"])
        self.assertEqual(self.outside("find ../remote.git/lfs/objects -type f -exec cat {} + | sort").split(),
                         ["new.bin", "old.bin"])

    def test_the_users_hooks_run_inside(self):
        self.outside("printf '#!/bin/sh\\necho checked\\n' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit")
        self.assertEqual(self.quietly_inside("commit second 2>&1"), "checked")

    def test_a_workspace_on_an_overlay(self):
        self.outside("mkdir ~/upper ~/work ~/merged")
        testbed.call("mount", "-t", "overlay", "-o", f"lowerdir={APP},upperdir={HOME}/upper,workdir={HOME}/work",
                     "overlay", HOME / "merged")
        self.addCleanup(testbed.call, "umount", HOME / "merged")
        self.assertIn("second", self.same_afterwards("commit second; git worktree add -q new", folder=HOME / "merged"))


class WorkspaceLosesNothing(DeveloperTest):
    WORK = "commit second; repository new; (cd new; arm); git add new 2>/dev/null; pause"

    def expect_the_work_and_no_trap(self):
        self.assertEqual(self.outside("git log --format=%s; git -C new log --format=%s"), "second\nfirst\nfirst")
        self.assertFalse(self.fires("git status; git -C new status"))
        self.assertFalse((APP / ".git/postern").exists())

    def test_when_run_is_killed(self):
        for number in signal.SIGTERM, signal.SIGKILL:
            with self.subTest(number):
                self.start_afresh()
                run = self.start_until_pause(self.WORK)
                run.send_signal(number)
                run.wait()
                self.finish(run, status=-number)
                self.expect_the_work_and_no_trap()

    def test_when_the_repository_is_moved_outside(self):
        for workspace in APP, APP.parent:
            with self.subTest(workspace):
                self.start_afresh()
                self.outside("git config alias.mine log")
                run = self.start_until_pause(f"cd {APP}; {self.WORK}", workspace)
                self.outside("mv src/app moved", HOME)
                self.finish(run)
                self.outside("mv moved src/app; git -C src/app mine", HOME)
                self.expect_the_work_and_no_trap()

    def test_bringing_back_is_done_confined_and_as_the_caller(self):
        run = self.start_until_pause("touch .envrc; pause; head -c 4096 /dev/zero >&2", flags=["--quiet"])
        # The summary then waits on a full pipe.
        fcntl.fcntl(run.stderr, fcntl.F_SETPIPE_SZ, 4096)
        keeper = keeper_of(run)
        os.write(run.stdin.fileno(), b"\n")
        process = Path("/proc", *testbed.wait_for("the keeper's child", lambda: children_of(keeper)))
        testbed.wait_for("its filter", lambda: "Seccomp:\t2" in (process / "status").read_text()
                         and f"Uid:\t{UID}" in (process / "status").read_text())
        self.assertRegex((process / "status").read_text(), f"(?s)Uid:(\t{UID}){{4}}.*CapBnd:\t0+\n")
        self.assertEqual(os.listdir(f"{process}/root{HOME}"), ["src"])
        self.assertTrue(os.statvfs(process / "root/etc").f_flag & os.ST_RDONLY)
        self.finish(run)

    def test_when_every_process_dies_as_in_a_reboot(self):
        run = self.start_until_pause(self.WORK)
        os.kill(int(keeper_of(run)), signal.SIGKILL)
        run.kill()
        run.wait()
        self.finish(run, status=-signal.SIGKILL)
        self.assertTrue(self.fires("git -C new status"))
        self.outside("mkdir ../elsewhere")
        self.inside("true", APP.with_name("elsewhere"))
        self.assertIn(f"finishing a run in {APP}", self.said)
        self.expect_the_work_and_no_trap()
        self.assertEqual({path.lstat().st_uid for path in APP.rglob("*")}, {UID})

    def test_when_the_sandbox_deletes_the_repository_and_starts_anew(self):
        before = self.outside("git branch side; git tag v1; git for-each-ref")
        self.inside("rm -rf .git || true; git init -q; commit fresh")
        self.assertEqual(self.outside("git for-each-ref"), before)
        self.assertIn("the sandbox deleted its git folder, so yours stays as it was", self.said)

    def test_when_the_sandbox_deletes_the_branch_of_a_worktree_that_it_cannot_see(self):
        self.outside("git worktree add -q ../feature")
        self.inside("git worktree prune; git branch -qD feature; git config core.bare true")
        self.assertEqual(self.outside("git status -s; git -C ../feature log --format=%s"), "first")
        self.assertIn("remove its worktree first", self.said)

    def test_when_refs_move_outside(self):
        self.outside("git branch doomed")
        run = self.start_until_pause("commit inner; git branch -qD doomed; git branch a/b; git branch calm; pause")
        self.outside("commit outer; git branch -f doomed; git branch a; git gc -q --prune=now")
        self.finish(run)
        saved = self.named(r"refs/heads/main in .* also changed outside: the sandbox's is (\S+)")
        clashing = self.named(r"refs/heads/a/b in .*: the sandbox's is (\S+)")
        self.assertIn("refs/heads/doomed", self.said)
        self.assertEqual(self.outside(f"for ref in main doomed a {saved} {clashing} calm; do git log -1 --format=%s $ref; done"),
                         "outer\n" * 3 + "inner\ninner\ninner")
        self.assertEqual(self.outside("git fsck --no-dangling; git status -s"), "A  inner")

    def test_when_the_index_and_settings_change_outside(self):
        run = self.start_until_pause("""echo inner | tee inner >both; git add inner both; git rm -q first
                                        git config user.name Inner; git config pull.ff only; pause""")
        self.outside("echo outer | tee outer >both; git add outer both; git config user.name Outer")
        self.finish(run)
        self.assertEqual(self.outside("git ls-files; git show :both; git config user.name; git config pull.ff").split(),
                         ["both", "inner", "outer", "outer", "Outer", "only"])
        index = self.named(r"also staged outside: both\. The sandbox's version is (\S+)")
        self.assertEqual(self.outside(f"GIT_INDEX_FILE={index} git show :both"), "inner")
        self.assertIn("Inner", Path(self.named(r"left out: user.name\. The sandbox's version is (\S+)")).read_text())

    def test_a_refresh_outside_is_no_conflict(self):
        run = self.start_until_pause("commit second; git update-index --skip-worktree first; pause")
        self.outside("touch -d yesterday first; git status")
        self.finish(run)
        self.assertEqual((self.said, self.outside("git ls-files -t")), ("", "S first\nH second"))

    def test_when_git_outside_holds_a_lock(self):
        self.outside("touch .git/refs/heads/main.lock")
        self.inside("commit second")
        self.assertEqual(self.outside("git log -1 --format=%s " + self.named(r"the sandbox's is (\S+)")), "second")

    def test_when_two_runs_share_a_repository(self):
        runs = [self.start_until_pause(f"git branch {name} $(git commit-tree -m {name} @:); git commit -qm {name} "
                                       "--allow-empty; pause") for name in ("one", "two")]
        for run in runs:
            self.finish(run)
        saved = self.named(r"the sandbox's is (\S+)")
        self.assertEqual(self.outside(f"for ref in one two main {saved}; do git log -1 --format=%s $ref; done").split(),
                         ["one", "two", "one", "two"])

    def test_hooks_and_settings_that_are_left_out_are_kept_and_named(self):
        self.inside("hook .git/hooks/pre-push; arm; repository new; cd new; hook .git/hooks/pre-push; arm")
        for pattern in "hooks/pre-push: .* version is (\\S+)", "left out: core.fsmonitor. .* version is (\\S+)":
            self.assertIn("touch", Path(self.named(pattern)).read_text())
        for name in self.named(r"hooks is now (\S+):") + "/pre-push", self.named(r"config is now (\S+): it set core.fsm"):
            self.assertIn("touch", (APP / "new/.git" / name).read_text())
