"""A static secret follows its file."""

import os
import shutil

from fronts import CURL, Case, Run, policy, secret_flags
from testbed import new_folder, wait_for, write

STATIC = policy({"secret": "key", "env": "KEY"})


def replace(file, text, owner="root", mode=0o600):
    draft = file.with_name("draft")
    draft.write_text(text)
    draft.chmod(mode)
    shutil.chown(draft, owner)
    draft.rename(file)


class Rotation(Case):
    def test_under_run(self):
        file = write("the-first-value\n")
        run = Run(STATIC, f"{CURL}; echo; read line; {CURL}; echo $KEY", secrets={"key": file})
        wait_for("the first request", lambda: self.api.requests)
        replace(file, "second-value\r\n")
        run.await_record("rotate")
        self.assertTrue(run.wait("\n").result.stdout.endswith("200postern-placeholder-key\n"))
        self.assertEqual([request.headers["x-api-key"] for request in self.api.requests],
                         ["the-first-value", "second-value"])

    def test_in_a_folder_of_the_workspace(self):
        workspace = new_folder()
        file = workspace / "keys/key"
        file.parent.mkdir()
        file.write_text("the-first-value")
        run = Run(STATIC, f"echo up; read line; {CURL}", secrets={"key": file}, workspace=workspace)
        self.assertEqual(run.process.stdout.readline(), "up\n")
        replace(file, "the-second-value")
        run.await_record("rotate")
        run.wait("\n")
        self.assertEqual(self.api.last_key(), "the-second-value")

    def test_a_secret_ends_with_its_file_and_returns_with_it(self):
        agent = self.start_agent()
        files = deleted, emptied, saved = [write("the-first-value") for _ in range(3)]
        for file in files:
            file.chmod(0o600)
        *ending, saving = [agent.add(STATIC, {"key": file}) for file in files]
        run = Run(STATIC, f"echo up; read line; {CURL}", secrets={"key": deleted})
        self.assertEqual(run.process.stdout.readline(), "up\n")

        saved.unlink()
        deleted.unlink()
        emptied.write_text("\n")
        self.assertEqual(saving.status()["problems"], [])
        replace(saved, "the-first-value")
        agent.await_record("drop", 2)
        for sandbox in ending:
            self.assertEqual(sandbox.get(), "503")
            self.assertIn("has ended", "".join(sandbox.status()["problems"]))
        self.assertEqual((saving.get(), len(agent.records("drop"))), ("200", 2))
        run.await_record("drop")
        self.assertTrue(run.wait("\n").result.stdout.endswith("503"))
        self.assertIn("is gone or empty", run.result.stderr)

        agent.stop()
        agent.start()
        self.assertEqual(ending[0].get(), "503")
        replace(deleted, "the-second-value")
        wait_for("the secret", lambda: ending[0].status()["healthy"])
        self.assertEqual((ending[0].get(), self.api.last_key()), ("200", "the-second-value"))

    def test_under_the_agent(self):
        agent, file = self.start_agent(), write("the-first-value")
        file.chmod(0o600)
        sandbox = agent.add(STATIC, {"key": file})

        def key_sent():
            self.assertEqual(sandbox.get(), "200")
            return self.api.last_key()

        def await_problem(part):
            wait_for(part, lambda: part in "".join(sandbox.status()["problems"]))
            self.assertEqual(key_sent(), "second-value")

        agent.stop()
        replace(file, "second-value")
        agent.start()
        wait_for("the new value", lambda: key_sent() == "second-value")
        file.write_text("prod")
        await_problem("too short to mask")
        replace(file, "a stranger's", owner="nobody")
        await_problem("of the same owner")
        link = file.with_name("link")
        link.symlink_to(write("another-secret"))
        os.lchown(link, 65534, 65534)
        link.rename(file)
        await_problem("a link that is not root's")
        file.unlink()

        self.assertEqual(sandbox.update(*secret_flags({"key": "given-by-update"})).returncode, 0)
        file.write_text("from-the-old-file")
        os.utime(file, (0, 0))
        self.assertEqual((sandbox.status()["problems"], key_sent()), ([], "given-by-update"))
