"""Runs clients under policies that `policy suggest` and the closing summary have written."""

import json
import re
import subprocess
import tempfile
from pathlib import Path

import testbed
from origins import repositories, unlisted
from sandbox import ClientTest

HEAD = "apiVersion: postern.dev/v1alpha1\nkind: EgressPolicy\nmetadata: {name: test}\nspec:\n"
CURL = "curl", "--silent", "--show-error", "--fail"
COMMIT = f"git -C app {' '.join(repositories.IDENTITY)} commit --quiet --allow-empty --message=next"


class AdvisedTest(ClientTest):
    def setUp(self):
        unlisted.start()
        super().setUp()
        self.learning = self.saved(HEAD + "  mode: learn\n")

    def saved(self, text):
        return ["--policy", testbed.write(Path(tempfile.mkdtemp(dir=self.folder)) / "policy.yaml", text)]

    def with_rules(self, *rules):
        return self.saved(HEAD + "  egress:\n" + "".join(f"  - {rule}\n" for rule in rules))

    def suggested(self, *flags):
        """The policy for the last run's log."""
        return self.saved(testbed.call(testbed.places.postern, "policy", "suggest", *flags, self.audit_log))

    def pasted(self, policy, output):
        """The policy, with the rules of a closing summary at its end."""
        rules = re.findall(r"^postern: (  - .*\n)", output, re.MULTILINE)
        self.assertTrue(rules, output)
        return self.saved(policy[1].read_text() + "".join(rules))

    def rules(self, policy):
        return re.findall(r"^ *- (.*)", policy[1].read_text(), re.MULTILINE)

    def warnings(self, policy):
        """The kinds for which `check --strict` fails."""
        done = subprocess.run([testbed.places.postern, "policy", "check", "--strict", "--json", policy[1]],
                              capture_output=True, text=True)
        kinds = {warning["kind"] for warning in json.loads(done.stdout)["warnings"]}
        self.assertEqual(done.returncode, 1 if kinds else 0)
        return kinds
