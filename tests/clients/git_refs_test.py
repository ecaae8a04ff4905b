"""Every form of push that git sends, under a rule on refs, against git http-backend."""

import json
import os

import testbed
from advised import COMMIT, AdvisedTest
from origins import repositories, web
from origins.repositories import IDENTITY
from testbed import SERVED, call

URL = "https://github.com/acme/app.git"
BARE = SERVED / "git/acme/app.git"
REFUSED = r"\[remote rejected\] .*main \(postern: ref-not-allowed \(add this ref"


def refs():
    return call("git", "-C", BARE, "for-each-ref", "--format=%(refname) %(objectname)").splitlines()


class Refs(AdvisedTest):
    def setUp(self):
        super().setUp()
        repositories.make("acme/app", {"README": "app"})
        self.limited = self.policy({
            "hosts": ["github.com"], "inject": [{"credential": "token", "basic": "x-access-token"}],
            "git": {"fetch": ["acme/app"],
                    "push": [{"repository": "acme/app", "refs": ["refs/heads/agent/**", "refs/tags/agent-*"]},
                             {"repository": "acme/app", "refs": ["refs/heads/agent/tmp/*"], "delete": True}]}})

    def clone(self, *flags):
        self.succeed(self.limited, "sh", "-ec", f'git clone --quiet "$@" {URL}; git -C app add .; {COMMIT}', "sh", *flags)

    def push(self, *words, settings=()):
        flags = [word for setting in settings for word in ("-c", setting)]
        return self.limited, "git", "-C", "app", *IDENTITY, *flags, "push", *words

    def assert_only_own_refs(self, *flags, settings=(), branch="agent/a"):
        """This form of push is refused whole if it names main, and works if it does not."""
        before = refs()
        web.take_requests()
        said = self.refuse(*self.push(*flags, "origin", f"@:refs/heads/{branch}", "@:main", settings=settings))
        self.assertRegex(said, REFUSED)
        self.assertIn(f"{branch} (postern: another ref of this push is refused)", said)
        self.assertEqual([request["length"] for request in web.take_requests()
                          if request["method"] == "POST" and request["length"] != "4"], [])
        self.assertEqual(refs(), before)
        self.succeed(*self.push(*flags, "origin", f"@:refs/heads/{branch}", settings=settings))
        self.assertEqual([line.split()[0] for line in refs() if line not in before], [f"refs/heads/{branch}"])
        self.assertEqual([record["operations"] for record in self.records() if "operations" in record],
                         [[f"update:refs/heads/{branch}"]])

    def test_plain_atomic_forced_and_with_options(self):
        call("git", "-C", BARE, "config", "receive.advertisePushOptions", "true")
        self.clone()
        for number, flags in enumerate(((), ("--atomic",), ("--force",), ("-o", "ci.skip", "-o", ""))):
            with self.subTest(flags=flags):
                self.assert_only_own_refs(*flags, branch=f"agent/zweig-{number}")
        self.assertIn("the server would change another ref",
                      self.refuse(*self.push("-o", "merge_request.auto_merge", "origin", "@:refs/heads/agent/b")))

    def test_tags_and_deletions(self):
        self.clone()
        self.succeed(self.limited, "sh", "-ec", 'cd app; git "$@" tag -am one agent-1; git tag v1', "sh", *IDENTITY)
        self.assertIn("v1 (postern: ref-not-allowed", self.refuse(*self.push("--tags")))
        self.succeed(*self.push("origin", "agent-1", "@:refs/heads/agent/größe", "@:refs/heads/agent/tmp/a"))
        self.assertIn("(postern: ref-not-allowed", self.refuse(*self.push("origin", ":agent/größe")))
        self.succeed(*self.push("origin", ":agent/tmp/a"))
        self.assertEqual([line.split()[0] for line in refs()],
                         ["refs/heads/agent/größe", "refs/heads/main", "refs/tags/agent-1"])

    def test_shallow(self):
        call("git", "-C", testbed.TOP / "source", *IDENTITY, "commit", "--allow-empty", "--message=second")
        call("git", "-C", testbed.TOP / "source", "push", BARE, "main")
        self.clone("--depth=1")
        self.assertTrue((self.workspace / "app/.git/shallow").exists())
        self.assert_only_own_refs()

    def test_signed_with_ssh_and_with_openpgp(self):
        call("git", "-C", BARE, "config", "receive.certNonceSeed", "seed")
        self.clone()
        self.succeed(self.limited, "sh", "-ec", """ssh-keygen -q -t ed25519 -N '' -f key; mkdir -m 700 gnupg
            gpg --homedir gnupg --batch --passphrase '' --quick-generate-key test@example.test ed25519
            printf '#!/bin/sh\\nexec gpg --homedir ../gnupg "$@"\\n' >sign; chmod +x sign""")
        self.assert_only_own_refs("--signed", settings=("gpg.format=ssh", "user.signingKey=../key"))
        self.assert_only_own_refs("--signed", branch="agent/b",
                                  settings=("gpg.program=../sign", "user.signingKey=test@example.test"))

    def test_sha256(self):
        repositories.make("acme/app", {"README": "app"}, "--object-format=sha256")
        self.clone()
        self.assert_only_own_refs()
        self.assertEqual(len(repositories.head("acme/app")), 64)

    def test_chunked_after_a_probe_in_both_http_versions(self):
        for http in "HTTP/1.1", "HTTP/2":
            with self.subTest(http=http):
                call("rm", "-rf", self.workspace / "app")
                self.clone()
                testbed.write(self.workspace / "app/large", os.urandom(30 << 20))
                self.succeed(self.limited, "sh", "-ec", f"git -C app add .; {COMMIT}")
                self.assert_only_own_refs(settings=(f"http.version={http}",), branch=f"agent/{http[-1]}")
                self.assertEqual(len(self.records(method="POST")), 2)

    def test_thousands_of_refs_and_what_the_tools_say_of_them(self):
        self.clone()
        self.succeed(self.limited, "sh", "-ec", "seq -f 'create refs/heads/agent/%g @' 2000 | git -C app update-ref --stdin")
        self.assertRegex(self.refuse(*self.push("--all")), REFUSED)
        (record,) = self.records(reason="ref-not-allowed")
        self.assertEqual(record["detail"], "update:refs/heads/main; git push")
        self.assertEqual(len(record["operations"]) - 1 + int(record["operations"][-1].removeprefix("more:")), 2001)
        self.succeed(*self.push("origin", "refs/heads/agent/*"))
        self.assertEqual(len(refs()), 2001)

    def test_learn_mode_suggests_the_refs_that_were_pushed_and_the_tools_show_them(self):
        self.succeed(self.learning, "sh", "-ec", f"""git clone --quiet https://code.test/acme/app.git; {COMMIT}
            git -C app push origin @:refs/heads/fix""")
        postern, log = testbed.places.postern, self.audit_log
        (row,) = json.loads(call(postern, "flows", "--json", "--from", log, "--operation", "update:*/fix"))
        self.assertEqual(row["operations"], ["update:refs/heads/fix"])
        self.assertRegex(call(postern, "flows", "--from", log), r"OPERATIONS\n(.*\n)*.* update:refs/heads/fix\n")
        self.assertIn("git-receive-pack update:refs/heads/fix", call(postern, "map", "--from", log, "--format", "json"))
        learnt = self.suggested()
        self.assertIn("push: [{repository: acme/app, refs: [refs/heads/fix]}]", self.rules(learnt)[0])
        self.assertRegex(self.refuse(learnt, "git", "-C", "app", "push"), REFUSED)
        self.succeed(learnt, "sh", "-ec", f"{COMMIT}; git -C app push origin @:fix")
        ask = postern, "policy", "explain", learnt[1], "POST", "https://code.test/acme/app/git-receive-pack"
        self.assertRegex(call(*ask, "--operation", "update:refs/heads/fix"), "verdict +allow")
