"""Git outside runs nothing that a sandbox gave a repository. Each trap is first seen to fire without postern."""

import testbed
from developer import APP, HOME, LOCAL, DeveloperTest

COMMIT = "git commit --allow-empty -m outside"
SUBMODULE = f"repository ../lib; {LOCAL} submodule -q add ../lib vendor/lib; git commit -qm lib"
NOT_CHECKED_OUT = f"{SUBMODULE}; git submodule -q deinit --all; rm -rf .git/modules"
REBASE = "commit second; commit third; GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -i @~2"
# Git refuses to add such a path, so the bytes of the index are changed afterwards.
BAD_INDEX = r"""hook xgit/hooks/post-commit; git add xgit; rm -r xgit
    python3 -c "import hashlib; old = open('.git/index', 'rb').read()[:-20].replace(b'xgit', b'.git')
open('.git/index', 'wb').write(old + hashlib.sha1(old).digest())" """


class WorkspaceTraps(DeveloperTest):
    def check(self, trap, spring="git status", before=":", is_new=False, folder=APP, flags=()):
        """Several traps may each end in `spring`. That of a new repository may fire until the run ends."""
        for each in [trap] if isinstance(trap, str) else trap:
            with self.subTest(each):
                script = f"set +e; ({each}) >/dev/null 2>&1; "
                for is_control in True, False:
                    self.start_afresh()
                    self.outside(before)
                    if is_control:
                        self.outside(script + "true", folder)
                        self.fires(":")
                        self.assertTrue(self.fires(spring), "the control")
                        continue
                    run = self.start_until_pause(script + "pause", folder, flags)
                    self.assertFalse(not is_new and self.fires(spring), "during the run")
                    self.finish(run)
                    self.assertFalse(self.fires(spring), self.said)
                    self.assertNotIn("do not use git", self.said)

    def test_the_repositorys_own_files(self):
        self.check(["arm", "hook .git/hooks/post-commit",
                    "cp -r .git evil; arm -f evil/config; echo ../evil >.git/commondir",
                    "git config extensions.worktreeConfig true; arm --worktree",
                    "arm -f more; git config include.path ../more",
                    "hook mine/post-commit; git config core.hooksPath mine",
                    "cp -r .git evil; arm -f evil/config; mv .git old; mv evil .git"], COMMIT)

    def test_a_setting_that_is_taken_away(self):
        self.check("git config --unset core.hooksPath", COMMIT,
                   before="hook .git/hooks/post-commit; git config core.hooksPath /dev/null")

    def test_a_remote_that_is_a_command_or_an_armed_path(self):
        allowing = "git config --global protocol.ext.allow always"
        self.check(["hook run; git remote add origin ext::./run",
                    "hook run; mkdir .git/remotes; echo 'URL: ext::./run' >.git/remotes/origin",
                    "git init --bare r.git; hook r.git/hooks/pre-receive; git remote add origin ./r.git"],
                   "git push origin main", allowing)

    def test_submodules(self):
        self.check(["cd vendor/lib; arm", "cp -r .git/modules/vendor/lib .git/x; arm -f .git/x/config; "
                    "git config -f .git/x/config core.worktree $PWD/vendor/lib; echo gitdir: ../../.git/x >vendor/lib/.git",
                    "mv vendor old; repository vendor/lib; cd vendor/lib; arm"], before=SUBMODULE)

    def test_a_submodule_that_is_not_checked_out(self):
        self.check([f"{LOCAL} submodule update --init; cd vendor/lib; arm", "repository vendor/lib; cd vendor/lib; arm"],
                   before=NOT_CHECKED_OUT, flags=["--ro", APP.with_name("lib")])
        self.check("repository vendor/lib; cd vendor/lib; arm", before=f"{NOT_CHECKED_OUT}; rm -r vendor")

    def test_a_gitlink_to_a_new_repository(self):
        made = "repository new; git add new; cd new; "
        self.check([made + "arm", made + "arm; chmod 111 . .git",
                    made + "arm; mv .git ../moved; ln -s ../moved .git",
                    made + "mv .git/config ../settings; ln -s ../../settings .git/config; arm",
                    made + "cp -r .git ../common; rm ../common/HEAD; arm -f ../common/config; echo ../../common >.git/commondir",
                    made + "arm; mv .git ../.git/logs/x; echo gitdir: ../.git/logs/x >.git"])

    def test_a_new_repository_that_a_checkout_would_arm_again(self):
        self.check("repository new; git add new; cd new; arm; mv .git ../held; echo gitdir: ../held >.git; cd ..; git add held",
                   "git checkout held; git status")

    def test_new_repositories_wherever_they_can_be_made(self):
        self.check(["git init -q x; cd x; arm", "git init -q x; hook x/.git/hooks/post-commit"], f"cd x; {COMMIT}", is_new=True)
        self.check(f"git init -q --bare {HOME}/shared/x; hook {HOME}/shared/x/hooks/pre-receive", "git push ~/shared/x main",
                   "mkdir ~/shared", is_new=True, flags=["--rw", HOME / "shared"])
        self.check("mkdir -p x/.git; arm -f x/.git/config", "cd x; git init; git status", is_new=True)

    def test_a_repository_too_deep_for_a_whole_path(self):
        descend = "for n in $(seq 17); do mkdir -p $(printf %0250d 0); cd -P $(printf %0250d 0); done"
        self.inside(f"repository x; (cd x; arm); top=$PWD; {descend}; mv $top/x .")
        self.assertRegex(self.said, r"(?s)is now \S+/too-deep-.*it set core.fsmonitor")

    def test_nested_and_bare_repositories_that_exist(self):
        self.check(["cd a/nested; arm", "mv a b; repository a/nested; cd a/nested; arm"], "git -C a/nested status",
                   "repository a/nested")
        self.check("hook bare.git/hooks/pre-receive", "git push ./bare.git @:refs/heads/b$$", "git init -q --bare bare.git")

    def test_a_dot_git_that_is_a_file_or_a_link(self):
        for before in "mv .git real; ln -s real .git", "mv .git real; echo gitdir: real >.git":
            self.check(["arm", "cp -r real evil; arm -f evil/config; rm .git; ln -s evil .git"], before=before)

    def test_from_a_linked_worktree_or_a_sub_folder(self):
        self.check("arm", before="git worktree add -q ../feature", folder=APP.with_name("feature"))
        self.check(["arm", "repository new; git add new; cd new; arm"], before="mkdir sub", folder=APP / "sub")

    def test_settings_and_hooks_that_lie_in_the_work_tree(self):
        self.check(["arm -f conf/shared", "mv conf old; mkdir conf; arm -f conf/shared", "arm -f conf/missing"],
                   before="mkdir conf; git config -f conf/shared include.path missing; "
                          "git config includeIf.onbranch:main.path ../conf/shared")
        self.check("hook tools/hooks/post-commit", COMMIT, "git config core.hooksPath tools/hooks")
        self.check("hook check", COMMIT, "touch check; ln -s ../../check .git/hooks/post-commit")
        self.check("hook check", COMMIT, "touch check; ln check .git/hooks/post-commit")
        self.check("hook tools/post-commit", COMMIT, "mkdir tools; rm -r .git/hooks; ln -s ../tools .git/hooks")
        self.check("git worktree add new; hook new/tools/post-commit", f"cd new; {COMMIT}", "git config core.hooksPath tools",
                   is_new=True)

    def test_hooks_and_settings_that_a_checkout_would_bring(self):
        # Plumbing stages a file wherever the work tree is guarded.
        stage = 'stage() { git update-index --add --cacheinfo $1,$(git hash-object -w $2),$3; }; hook made; arm -f armed'
        on_side = f"{stage}; git switch -qc side; %s; git commit -qm side; git switch -qf main"
        hooks = "git config core.hooksPath .husky/_"
        self.check([on_side % "stage 100755 made .husky/_/post-commit",
                    f"{stage}; stage 100755 made .husky/_/post-commit"],
                   f"git switch -f side || git checkout .; {COMMIT}", hooks)
        self.check(on_side % "stage 100644 armed shared", "git switch -f side; git status",
                   "commit shared; git config include.path ../shared; : >shared; git commit -qam empty")
        self.check(on_side % ("git init -q --bare s; git -C s config core.bare false; git -C s config core.worktree .; "
                              "arm -f s/config; touch s/objects/x s/refs/x; git add s"),
                   "git switch -f side; cd s; git status")
        self.assertRegex(self.said, r"refs/heads/side in .* its s/HEAD could make git run .* is refs/postern/\w+/heads/side")

    def test_an_object_that_stands_in_for_a_tracked_hook(self):
        before = "mkdir tools; echo : >tools/post-commit; chmod +x tools/*; git add tools; git commit -qm x; git config core.hooksPath tools"
        forged = '''hook made; old=$(git rev-parse :tools/post-commit); new=$(git hash-object -w made)
            pack=$(echo $new | git pack-objects -q .git/objects/pack/pack); index=.git/objects/pack/pack-$pack.idx; chmod u+w $index
            python3 -c "import sys; old, new = map(bytes.fromhex, sys.argv[2:]); text = open(sys.argv[1], 'rb').read()
counts = b''.join((first >= old[0]).to_bytes(4, 'big') for first in range(256))
open(sys.argv[1], 'wb').write(text[:8] + counts + text[1032:].replace(new, old))" $index $old $new'''
        self.check([forged, "hook made; git replace $(git rev-parse :tools/post-commit) $(git hash-object -w made)"],
                   f"rm tools/post-commit; git checkout tools; {COMMIT}", before)

    def test_a_workspace_below_a_folder_that_is_closed_to_the_user(self):
        self.outside("git config alias.mine log")
        testbed.call("chown", "root:root", APP.parent)
        APP.parent.chmod(0o700)
        run = self.start_until_pause("arm; commit second; repository new; cd new; arm; pause")
        self.assertNotIn("fsmonitor", (APP / ".git/config").read_text())
        self.finish(run)
        APP.parent.chmod(0o755)
        self.assertFalse(self.fires("git status; git -C new status"))
        self.assertEqual(self.outside("git mine --format=%s"), "second\nfirst")

    def test_the_users_own_settings_in_a_shared_folder(self):
        self.check(["arm --global", "mkdir -p ~/.config/git; arm -f ~/.config/git/config"], flags=["--workspace", HOME])
        self.check("arm -f ~/dotfiles/git", before="mkdir ~/dotfiles; mv ~/.gitconfig ~/dotfiles/git; ln -s dotfiles/git ~/.gitconfig",
                   flags=["--rw", HOME / "dotfiles"])

    def test_an_unfinished_rebase(self):
        traps = [f'{REBASE}; echo "exec $TRAP" >>.git/rebase-merge/git-rebase-todo',
                 f'{REBASE}; printf " x\\t%s" "$TRAP" >>.git/rebase-merge/git-rebase-todo',
                 f"{REBASE}; commit other; hook git-merge-x/y; echo x/y >.git/rebase-merge/strategy"]
        self.check(traps, "git rebase --continue")
        self.check([f"repository new; cd new; {trap}" for trap in traps], "cd new; git rebase --continue", is_new=True)
        self.assertEqual(self.outside("git -C new log -1 --format=%s"), "third")

    def test_an_index_that_checks_out_a_hook(self):
        spring = f"git checkout-index -af; {COMMIT}"
        self.check(f"git rm -q first; {BAD_INDEX}", spring)
        self.check(f"git init -q new; cd new; {BAD_INDEX}", f"cd new; {spring}", is_new=True)

    def test_borrowed_objects(self):
        self.inside("echo /srv/lent/objects >>.git/objects/info/alternates; commit second")
        self.assertFalse((APP / ".git/objects/info/alternates").exists())

    def test_a_second_name_for_a_new_repositorys_settings(self):
        self.inside("repository new; ln new/.git/config settings")
        self.inside("""printf '[core]\\nfsmonitor = "%s"\\n' "$TRAP" >>settings""")
        self.assertFalse(self.fires("git -C new status"))
        self.assertTrue(self.fires("cp settings new/.git/config; git -C new status"))

    def test_no_mount_namespace_is_had_where_mounts_guard_a_repository(self):
        self.outside("mkdir ../plain")
        script = "unshare --user true; unshare --map-root-user --mount echo made || true"
        self.assertEqual(self.inside(script, APP.with_name("plain")), "made")
        self.assertEqual(self.inside(script), "")
