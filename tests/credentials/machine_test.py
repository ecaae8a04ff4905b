"""The machine changes under its sandboxes: it joins another network, or its tmpfs fills up."""

import contextlib
import signal
from pathlib import Path
from unittest import mock

import fronts
from fronts import CURL, GATEWAY, Case, Run, policy
from testbed import NETWORK_FLAGS, RESOLVER, call, wait_for, write

STATIC = policy({"secret": "key"})
KEY = {"key": "a-value-0123456789"}
NOBODY_ANSWERS = "nameserver 127.0.0.2\n"


class Resolver(Case):
    def setUp(self):
        super().setUp()
        self.flags = NETWORK_FLAGS[2:]
        self.enterContext(mock.patch.object(fronts, "NETWORK_FLAGS", self.flags))

    def cover(self, file, text):
        call("mount", "--bind", write(text), file)
        self.addCleanup(call, "umount", file)

    def test_a_worker_follows_resolv_conf_and_the_hosts_file(self):
        self.cover("/etc/resolv.conf", NOBODY_ANSWERS)
        sandbox = self.start_agent().add(STATIC, KEY)
        self.assertEqual(sandbox.get(), "502")
        Path("/etc/resolv.conf").write_text(f"nameserver {RESOLVER}\n")
        self.assertTrue(sandbox.status()["healthy"])
        self.assertEqual(sandbox.get(), "200")

        sandbox = self.start_agent().add(policy(egress=[{"hosts": ["api.test"], "upstream": "https://hidden.test"}]))
        self.assertEqual(sandbox.get(), "502")
        self.cover("/etc/hosts", "192.0.2.12 hidden.test\n")
        self.assertTrue(sandbox.status()["healthy"])
        self.assertEqual(sandbox.get(), "200")

    def test_so_does_one_under_run(self):
        self.cover("/etc/resolv.conf", NOBODY_ANSWERS)
        run = Run(STATIC, f"{CURL} | tail -n 1; echo; until {CURL} -f; do sleep 0.2; done", KEY, network=self.flags)
        self.assertEqual(run.process.stdout.readline(), "502\n")
        self.cover("/etc/resolv.conf", f"nameserver {RESOLVER}\n")
        self.assertEqual(run.wait().result.returncode, 0)

    def test_so_does_the_revocation_for_a_sandbox_that_is_gone(self):
        agent = self.start_agent()
        sandbox = agent.add(policy({"litellm": GATEWAY}))
        self.cover("/etc/resolv.conf", NOBODY_ANSWERS)
        sandbox.remove()
        agent.await_record("revoke-failed")
        self.assertEqual(len(self.gateway.alive()), 1)
        self.cover("/etc/resolv.conf", f"nameserver {RESOLVER}\n")
        agent.await_empty_journal()
        self.assertEqual(self.gateway.alive(), [])


class LocalAddresses(Case):
    def test_a_provider_there_must_be_allowed(self):
        call("ip", "address", "add", "34.118.224.10", "dev", "lo")
        self.addCleanup(call, "ip", "address", "del", "34.118.224.10/32", "dev", "lo")
        text = policy({"litellm": {**GATEWAY, "url": "https://34.118.224.10"}})
        for settings, guarded in ({}, False), ({"localAddresses": ["34.118.224.0/20"]}, True):
            _, result = self.start_agent(**settings).try_add(text)
            self.assertIn("cannot mint", result.stderr)
            self.assertEqual("private-address" in result.stderr, guarded, result.stderr)


class FullState(Case):
    def test_a_minted_key_is_revoked(self):
        agent = self.start_agent()
        agent.stop(signal.SIGTERM)
        call("mount", "-t", "tmpfs", "-o", "size=8m,mode=0755", "state", agent.state)
        self.addCleanup(call, "umount", "--lazy", agent.state)
        agent.start()
        sandbox = agent.add(policy({"litellm": GATEWAY}))
        self.assertEqual(len(self.gateway.alive()), 1)
        stall = self.gateway.stall("/key/delete")

        def fill():
            with contextlib.suppress(OSError), (agent.state / "filler").open("ab", buffering=0) as filler:
                while filler.write(bytes(4096)):
                    pass

        # The sandbox stays, closed, so that its files make no room.
        process = fronts.start("sh", "-c", f"echo 0 >{sandbox.cgroup}/cgroup.procs; echo in; exec sleep 600")
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        process.stdout.readline()
        fill()
        sandbox.remove()
        stall.wait()
        fill()
        stall.release()
        wait_for("the revocation", lambda: not self.gateway.alive())
        agent.await_empty_journal()
        agent.await_record("revoke")
