"""Secrets, the policy and the log in and around the workspace; and what the closing summary names."""

import json
import os
from pathlib import Path

import testbed
from developer import APP, HOME, POLICY, DeveloperTest
from testbed import SECRET, TOP, places

WITH_KEY = {**POLICY, "spec": {"credentials": [{"name": "key", "secret": "key"}], "egress": [
    {"hosts": ["web.test"], "inject": [{"credential": "key", "header": "x-api-key"}]}]}}


class WorkspaceFiles(DeveloperTest):
    def with_key(self, source=f"file:{TOP}/secret", *flags):
        return {"policy": testbed.write(TOP / "with-key.json", json.dumps(WITH_KEY)),
                "flags": ["--secret", f"key={source}", *flags]}

    def test_a_key_file_at_the_top_of_the_workspace_is_refused(self):
        self.outside(f"echo {SECRET} >key; openssl genpkey -algorithm ed25519 -out signing.pem")
        self.assertIn(f"{APP}/key could not stay hidden", self.refusal(**self.with_key("file:key")))
        signing = ["--audit", HOME / "log", "--signing-key"]
        self.assertIn(f"{APP}/signing.pem could not stay hidden", self.refusal(flags=[*signing, "signing.pem"]))
        self.outside("mv key signing.pem ~")
        self.inside("test ! -e ~/key", **self.with_key(f"file:{HOME}/key", *signing, HOME / "signing.pem"))

    def test_a_key_file_in_a_visible_folder_stays_hidden_when_saved_by_rename(self):
        # The mount must hide neither the checkout nor the build.
        in_srv = any(path.is_relative_to("/srv") for path in (Path(__file__), places.postern))
        system = Path("/media" if in_srv else "/srv")
        testbed.call("mount", "-t", "tmpfs", "-o", "mode=0777", "keys", system)
        self.addCleanup(testbed.call, "umount", system)
        for folder, flags in (system, []), (HOME / "tools", ["--ro", HOME / "tools"]), (APP / "a/keys", []):
            with self.subTest(folder):
                self.outside(f"mkdir -p {folder}/sub; cd {folder}; echo {SECRET} >key; echo plain >sub/other; ln -s sub/other link")
                look = f"cat {folder}/key {folder}/draft {folder}/key~ {folder}/link 2>/dev/null || :"
                run = self.start_until_pause(f"! mv a b; ! rm {folder}/key; pause; {look}",
                                             **self.with_key(f"file:{folder}/key", *flags))
                self.outside(f"cp key key~; echo {SECRET}2 | tee draft >next; mv next key", folder)
                self.assertEqual(self.finish(run), "plain")
                self.assertEqual(self.inside(look, flags=flags).count(SECRET), 3)

    def test_a_file_that_holds_a_secrets_value_is_refused_by_name(self):
        self.outside("mkdir -p many a/b/c sub; cd many; seq 2100 | xargs touch")
        for name, script, folder in [
                (".env", f"echo KEY={SECRET} >.env", APP), ("notes", f"echo {SECRET} >notes", APP),
                ("a/b/c/.env.local", f"echo KEY={SECRET} >a/b/c/.env.local", APP),
                ("first", f"echo KEY={SECRET} >first", APP / "sub"),
                (".git/config", f"git remote add origin https://me:{SECRET}@web.test/app", APP)]:
            with self.subTest(name):
                self.outside(script)
                said = self.refusal(folder, **self.with_key())
                self.assertIn(f'{APP / name} holds the value of the secret "key"', said)
                self.assertNotIn(SECRET, said)
                self.outside(f"sed -i s/{SECRET}/other/ {name}")
        self.quietly_inside("true", **self.with_key())

    def test_git_add_passes_over_a_log_that_the_sandbox_cannot_alter(self):
        self.outside("mkdir 'my logs'; git config --global core.excludesFile '~/ignored'")
        for log in "audit.jsonl", "my logs/[a].jsonl":
            self.quietly_inside(f"""touch new; git add -A; git commit -qm all --allow-empty
                for try in 'tee -a' rm cat 'chmod 666'; do ! $try '{log}' </dev/null || exit 1; done
                case '{log}' in */*) ! mv 'my logs' moved; esac""", flags=["--audit", log])
            self.assertEqual(self.outside("git ls-files"), "first\nnew")
            testbed.call(places.postern, "audit", "verify", APP / log)
            testbed.call("rm", "-r", APP / log, APP / f"{log}.runs")

    def test_a_tracked_policy_can_be_switched_but_is_then_not_used_unasked(self):
        wider = json.dumps(POLICY).replace("web.test", "public.test")
        self.outside(f"""echo '{json.dumps(POLICY)}' >policy.json; git add -A; git commit -qm narrow
                         git switch -qc wider; echo '{wider}' >policy.json; git commit -qam wider; git switch -q main""")
        resolves = "getent hosts web.test public.test | awk '{print $2}'"
        self.quietly_inside("git switch -q wider; git switch -q main", policy="policy.json")
        self.assertEqual(self.inside(f"git switch -q wider; git status -s; {resolves}", policy="policy.json"), "web.test")
        self.assertIn("policy.json changed during the run", self.said)
        self.assertEqual(self.outside("git status -sb"), "## wider")
        self.refusal(HOME / "src", policy="app/policy.json")
        self.assertEqual(json.loads(Path(self.named(r"compare it with (\S+), .* --accept-policy")).read_text()), POLICY)
        self.assertEqual(self.inside(resolves, policy="policy.json", flags=["--accept-policy"]), "public.test")
        self.outside("git switch -q main")
        self.quietly_inside("true", policy="policy.json")

    def test_a_policy_saved_by_rename_is_watched_while_its_run_lasts(self):
        self.outside(f"echo '{json.dumps(POLICY)}' >policy.json")
        run = self.start_until_pause("pause; sed -i s/web/public/ policy.json; pause", policy="policy.json")
        self.outside("cp policy.json draft; mv draft policy.json")
        self.inside("true", policy="policy.json")
        os.write(run.stdin.fileno(), b"\n")
        self.assertEqual(run.stdout.readline(), "paused\n")
        self.assertIn("--accept-policy", self.refusal(policy="policy.json"))
        self.finish(run)
        self.inside("true", policy="policy.json", flags=["--accept-policy"])

    def test_the_summary_names_changed_files_that_tools_run(self):
        self.outside("mkdir -p .husky/_ .vscode; touch .husky/pre-push .husky/pre-commit .envrc; git config core.hooksPath .husky/_")
        changed = [".envrc", ".mcp.json", ".husky/pre-commit", ".vscode/tasks.json", "sub/.claude/settings.json"]
        self.inside(f"""mkdir -p sub/.claude node_modules/x; touch node_modules/x/.envrc plain
                        echo x | tee {" ".join(changed)}; touch -d 2001-01-01 .envrc""")
        self.assertEqual(self.named("run or obey them unasked: (.*)").split(", "), [f"{APP}/{name}" for name in changed])

    def test_the_summary_names_included_settings_that_were_replaced_during_the_run(self):
        self.outside("touch shared; git config include.path ../shared")
        run = self.start_until_pause("pause")
        self.outside("git config -f shared pull.ff only")
        self.finish(run)
        self.assertEqual(self.named("unasked: (.*)"), f"{APP}/shared")

    def test_a_write_beside_the_workspace_fails_and_private_losses_are_named(self):
        self.inside("! git worktree add -q ../feature; echo done >~/report.md; mkdir ~/.cache /tmp/out; touch /tmp/out/file")
        self.assertIn("Permission denied", self.said)
        self.assertEqual(self.named("are gone: (.*)"), f"{HOME}/report.md, /tmp/out/, {HOME}/.cache/")
        self.quietly_inside("touch ~/report.md", flags=["--quiet"])

    def test_names_in_the_summary_stay_text(self):
        self.inside(r"""name=$(printf '\033[2J\n##[error]'); touch ~/"$name" ".git/$name"; mkdir "$name"; cd "$name"
                        touch .envrc; git init -q; arm""")
        self.assertEqual([line for line in self.said.splitlines() if r"\x1b[2J\x0a#\x23[error]" not in line], [])
        self.assertEqual(len(self.said.splitlines()), 4)
