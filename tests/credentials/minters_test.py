"""What a minter links, and minters that hang, wait or swell: the agent ends them, and they hold up no other sandbox."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

from fronts import APP, GATEWAY, Case, Sandbox, finish, minters_of, policy
from testbed import places, wait_for

BRIEF = {**GATEWAY, "timeout": 5}
PATIENT = {**GATEWAY, "timeout": 60}


def has_ended(pid):
    try:
        return "State:\tZ" in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return True


class Minters(Case):
    def stop_the_minter(self, agent, stall):
        stall.wait()
        [minter] = minters_of(agent.process)
        os.kill(minter, signal.SIGSTOP)
        stall.release()
        return minter

    def test_it_links_nothing_of_the_proxy(self):
        def borrowed(program):
            # Only the libraries that the program names itself: libcurl loads three of these for its own use.
            listing = subprocess.check_output(["readelf", "--wide", "--dynamic", "--symbols", "--demangle",
                                               places.postern.with_name(program)], text=True)
            return set(re.findall(r"postern::proxy::|(?<=\[lib)(?:nghttp2|ldns|brotli|zstd)", listing))

        self.assertEqual(borrowed("postern-minter"), set())
        self.assertEqual(borrowed("postern-proxy"), {"postern::proxy::", "nghttp2", "ldns", "brotli", "zstd"})

    def test_a_stopped_one_is_killed_and_its_key_revoked(self):
        agent, stall = self.start_agent(), self.gateway.stall("/key/generate")
        adding = Sandbox(agent).start_adding(policy({"litellm": BRIEF}))
        minter = self.stop_the_minter(agent, stall)
        self.assertIn("did not finish within its timeout of 5 s", finish(adding).stderr)
        self.assertTrue(has_ended(minter))
        agent.await_empty_journal()
        self.assertEqual([key.deleted for key in self.gateway.keys.values()], [True])
        self.assertEqual(agent.add(policy({"litellm": PATIENT})).get(), "200")

    def test_a_stopped_one_of_an_earlier_agent_is_killed_and_its_revocation_reported(self):
        agent = self.start_agent()
        sandbox, stall = agent.add(policy({"litellm": BRIEF})), self.gateway.stall("/key/delete")
        self.assertEqual(agent.cli("status").returncode, 0)
        sandbox.remove()
        minter = self.stop_the_minter(agent, stall)
        agent.stop()
        agent.start()
        self.assertIn("was killed", agent.await_record("revoke-failed")["detail"])
        wait_for("the minter's end", lambda: has_ended(minter))
        agent.await_empty_journal()

    def test_slow_ones_hold_up_no_other_sandbox_and_a_late_revocation_is_reported(self):
        agent = self.start_agent()
        ended, late = [agent.add(policy({"litellm": PATIENT})) for _ in range(2)]
        late_stall = self.gateway.stall("/key/delete")
        late.remove()
        late_stall.wait()
        # More than the limits for a provider and for the node.
        stalls = [self.gateway.stall("/key/generate") for _ in range(25)]
        slow = [Sandbox(agent).start_adding(policy({"litellm": PATIENT})) for _ in stalls]
        for stall in stalls:
            stall.wait()

        ended.remove()
        self.assertEqual(agent.await_record("revoke")["sandbox"]["name"], ended.name)
        self.assertEqual(agent.add(policy({"litellm": PATIENT})).get(), "200")
        self.assertEqual([adding.poll() for adding in slow], len(slow) * [None])
        [problem] = wait_for("a report", lambda: agent.status()["problems"])
        self.assertIn(f"of {late.name} is not revoked yet: its minter has not finished", problem)
        late_stall.release()
        wait_for("health", lambda: agent.cli("status").returncode == 0)
        agent.stop(minters_too=True)
        for adding in slow:
            finish(adding)

    def test_the_largest_are_killed_when_they_take_too_much_memory(self):
        names = [f"acme/app{number}" for number in range(500)]
        details = {f"some_field_{number}_url": "https://api.github.com/repos/acme/app/x" for number in range(110)}
        reply = {"token": "ghs_for_many_repositories", "repositories": [{"full_name": name, **details} for name in names]}
        self.github.faults["/access_tokens"] = (201, json.dumps(reply).encode())
        agent, stall = self.start_agent(), self.gateway.stall("/key/generate")
        small = Sandbox(agent).start_adding(policy({"litellm": PATIENT}))
        stall.wait()
        large = policy({"githubApp": {**APP, "installationId": 77, "repositories": names, "timeout": 60}})
        for _ in range(28):
            self.github.stall("/repos/acme/app0")
        addings = [Sandbox(agent).start_adding(large) for _ in range(28)]
        self.assertIn("minters took over 256 MiB", agent.await_record("mint-failed")["detail"])
        stall.release()
        self.assertEqual(finish(small).returncode, 0)
        agent.stop(minters_too=True)
        for adding in addings:
            finish(adding)
