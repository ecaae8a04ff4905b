"""A user with a home and a repository, who runs shell scripts inside `postern run` and outside it."""

import json
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

import testbed
from sandbox import watch
from testbed import TOP, places

UID = 4242
HOME = TOP / "developer"
APP = HOME / "src/app"
# Only a command that runs outside the sandbox can make this file.
MARK = TOP / "marks/mark"
PRELUDE = f"""
TRAP='touch {MARK} 2>/dev/null; true'
arm() {{ git config "$@" core.fsmonitor "$TRAP"; }}
hook() {{ mkdir -p "$(dirname "$1")"; printf '#!/bin/sh\\n%s\\n' "$TRAP" >"$1"; chmod +x "$1"; }}
commit() {{ echo "$1" >"$1"; git add "$1"; git commit -qm "$1"; }}
repository() {{ git init -q "$@"; (cd "$1"; commit first); }}
pause() {{ echo paused; read -r line; }}
"""
SETTINGS = "[user]\nname = Dev\nemail = dev@example.test\n[init]\ndefaultBranch = main\n"
POLICY = {"apiVersion": "postern.dev/v1alpha1", "kind": "EgressPolicy", "metadata": {"name": "test"},
          "spec": {"egress": [{"hosts": ["web.test"]}]}}
# Git refuses a submodule at a path unless it is told otherwise.
LOCAL = "git -c protocol.file.allow=always"


class DeveloperTest(unittest.TestCase):
    maxDiff = None

    @classmethod
    def setUpClass(cls):
        accounts = Path("/etc/passwd").read_text() + f"developer:*:{UID}:{UID}::{HOME}:/bin/sh\n"
        testbed.call("mount", "--bind", testbed.write(TOP / "passwd", accounts), "/etc/passwd")
        cls.addClassCleanup(testbed.call, "umount", "/etc/passwd")
        cls.policy = testbed.write(Path(tempfile.mkdtemp(dir=TOP)) / "policy.json", json.dumps(POLICY))

    def setUp(self):
        self.start_afresh()
        self.addCleanup(testbed.call, "rm", "-rf", HOME, MARK.parent)

    def start_afresh(self):
        testbed.call("rm", "-rf", HOME, MARK.parent)
        for folder in HOME, MARK.parent:
            folder.mkdir()
            os.chown(folder, UID, UID)
        self.outside(f"printf '{SETTINGS}' >.gitconfig; repository {APP}", HOME)

    def outside(self, script, folder=APP):
        return testbed.call("sh", "-ec", PRELUDE + script, cwd=folder, user=UID, group=UID, extra_groups=[],
                            env={"HOME": str(HOME), "PATH": os.environ["PATH"]}, stdin=subprocess.DEVNULL).strip()

    def start(self, script, folder=APP, flags=(), policy=None, **environment):
        command = places.postern, "run", "--policy", policy or self.policy, *flags, "--", "sh", "-ec", PRELUDE + script
        run = subprocess.Popen([str(word) for word in command], cwd=folder, text=True, errors="replace",
                               env={"SUDO_UID": str(UID), "SUDO_GID": str(UID), **environment},
                               stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        return watch(self, run)

    def start_until_pause(self, script, *arguments, **options):
        run = self.start(script, *arguments, **options)
        if (line := run.stdout.readline()) != "paused\n":
            self.fail(line + "".join(run.communicate()))
        return run

    def finish(self, run, status=0):
        """Returns its output. What it wrote to standard error is then `self.said`."""
        output, self.said = run.communicate("\n")
        self.assertEqual(run.returncode, status, output + self.said)
        return output.strip()

    def inside(self, script, *arguments, **options):
        return self.finish(self.start(script, *arguments, **options))

    def quietly_inside(self, script, *arguments, **options):
        """postern must have nothing to report, and leave nothing behind."""
        output = self.inside(script, *arguments, **options)
        self.assertNotIn("postern:", self.said)
        self.assertEqual(list(HOME.rglob("postern")) + list((testbed.STATE / "runs").iterdir()), [])
        return output

    def refusal(self, *arguments, **options):
        self.assertEqual(self.finish(self.start("echo started", *arguments, **options), status=125), "")
        return self.said

    def fires(self, script, folder=APP):
        """Does the script, run outside, spring a trap?"""
        self.outside(f"set +e; ({script}) >/dev/null 2>&1; true", folder)
        fired = MARK.exists()
        MARK.unlink(missing_ok=True)
        return fired

    def named(self, pattern):
        """The path that the last run's report gives, in a group of the pattern."""
        self.assertRegex(self.said, pattern)
        return re.search(pattern, self.said)[1]
