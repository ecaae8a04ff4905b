"""Kills postern at each step from mint to revoke, and takes providers down."""

import json
import signal

from fronts import APP, CLIENT, GATEWAY, RUN_JOURNAL, Case, Run, Sandbox, finish, policy
from testbed import call, wait_for

BOTH = policy({"litellm": GATEWAY}, {"githubApp": APP})
DOWN = (503, {"message": "down for maintenance"})


class AgentKilled(Case):
    def setUp(self):
        super().setUp()
        self.agent = self.start_agent()

    def alive(self):
        return self.gateway.alive() + self.github.alive()

    def kill_while_adding(self, text, stall, minters_too):
        adding = Sandbox(self.agent).start_adding(text)
        stall.wait()
        self.assertNotEqual(self.agent.journal(), [], "the intent comes first")
        self.agent.stop(minters_too=minters_too)
        self.assertEqual(finish(adding).returncode, 1)

    def test_before_the_mint_is_sent(self):
        self.kill_while_adding(policy({"githubApp": APP}), self.github.stall("/installation"), minters_too=True)
        self.agent.start()
        self.agent.await_empty_journal()
        self.assertEqual((self.github.tokens, self.agent.records("lease-lost")), ({}, []))

    def test_while_the_minter_waits_and_lives_on(self):
        for answered_first in True, False:
            stall = self.github.stall("/access_tokens", after_effect=True)
            self.kill_while_adding(BOTH, stall, minters_too=False)
            self.assertEqual(len(self.github.alive()), 1)
            steps = [stall.release, self.agent.start]
            for step in steps if answered_first else reversed(steps):
                step()
            self.agent.await_empty_journal()
            self.assertEqual((self.alive(), self.agent.records("lease-lost")), ([], []))

    def test_with_a_lost_reply_that_the_provider_can_look_up(self):
        stall = self.gateway.stall("/key/generate", after_effect=True)
        self.kill_while_adding(policy({"litellm": GATEWAY}), stall, minters_too=True)
        self.assertEqual(len(self.alive()), 1)
        self.agent.start()
        self.agent.await_empty_journal()
        self.assertEqual(self.alive(), [])

    def test_with_a_mint_that_lands_after_its_revocation(self):
        stall = self.gateway.stall("/key/generate")
        self.kill_while_adding(policy({"litellm": GATEWAY}), stall, minters_too=True)
        self.agent.start()
        wait_for("a deletion that finds nothing", lambda: len(self.gateway.seen("/key/delete")) > 1)
        stall.release()
        self.agent.await_empty_journal()
        self.assertEqual([key.deleted for key in self.gateway.keys.values()], [True])

    def test_with_a_lost_reply_that_the_provider_cannot_look_up(self):
        stall = self.github.stall("/access_tokens", after_effect=True)
        self.kill_while_adding(policy({"githubApp": APP}), stall, minters_too=True)
        self.agent.start()
        self.assertEqual(self.agent.await_record("lease-lost")["credentials"], ["key"])
        self.assertIn("reply was lost", self.agent.log.read_text())
        self.assertEqual(len(self.alive()), 1)

    def test_while_serving(self):
        sandbox = self.agent.add(BOTH)
        before = self.alive()
        self.agent.stop()
        self.assertEqual(sandbox.get(), "200")
        self.agent.start()
        self.assertEqual((sandbox.get(), sandbox.status()["healthy"], self.alive()), ("200", True, before))
        self.agent.stop()
        sandbox.cgroup.rmdir()
        self.agent.start()
        self.agent.await_empty_journal()
        self.assertEqual(self.alive(), [])
        self.assertEqual({record["sandbox"]["name"] for record in self.agent.records("revoke")}, {sandbox.name})

    def test_while_renewing(self):
        self.login.lifetime = 5
        sandbox = self.agent.add(policy({"litellm": {**GATEWAY, "duration": 5}}, {"oauth2": CLIENT}))
        stalls = [self.gateway.stall("/key/update", after_effect=True), self.login.stall("/token", after_effect=True)]
        for stall in stalls:
            stall.wait()
        self.agent.stop()
        self.agent.start()
        for stall in stalls:
            stall.release()
        self.agent.await_record("renew")
        sandbox.remove()
        self.agent.await_empty_journal()
        self.assertEqual([key.deleted for key in self.gateway.keys.values()] + self.login.alive(), [True])

    def test_while_revoking(self):
        for after_effect in False, True:
            sandbox = self.agent.add(BOTH)
            stalls = [self.gateway.stall("/key/delete", after_effect), self.github.stall("/token", after_effect)]
            sandbox.remove()
            for stall in stalls:
                stall.wait()
            self.agent.stop(minters_too=True)
            self.assertEqual(len(self.alive()), 0 if after_effect else 2)
            self.agent.start()
            self.agent.await_empty_journal()
            self.assertEqual(self.alive(), [])

    def test_revocation_outlasts_a_provider_that_is_down_and_an_orderly_stop(self):
        sandbox = self.agent.add(BOTH)
        self.github.faults["/token"] = DOWN
        sandbox.remove()
        wait_for("the problem", lambda: "down for maintenance" in "".join(self.agent.status()["problems"]))
        self.agent.stop(signal.SIGTERM)
        [lease] = self.agent.journal()
        self.assertEqual(call("stat", "-fc", "%T", lease), "tmpfs\n")
        self.assertEqual(lease.stat().st_mode & 0o77, 0)
        self.github.faults.clear()
        self.agent.start()
        self.agent.await_empty_journal()
        self.assertEqual((self.alive(), self.agent.status()["healthy"]), ([], True))

    def test_revocation_ends_when_the_lease_has(self):
        self.github.lifetime = 2
        self.github.faults["/token"] = DOWN
        self.agent.add(policy({"githubApp": APP})).remove()
        self.agent.await_record("lease-expired")
        self.agent.await_empty_journal()
        self.assertEqual(self.alive(), [])

    def test_a_lease_of_another_version_is_kept_and_reported(self):
        self.agent.add(policy({"githubApp": APP}))
        self.agent.stop()
        file = self.agent.journal()[0] / "lease.json"
        file.write_text(json.dumps({**json.loads(file.read_text()), "version": 99}))
        self.agent.start()
        self.assertIn("run the version of postern that wrote it", self.agent.status()["problems"][0])
        self.assertTrue(file.exists())


class RunKilled(Case):
    def test_the_next_run_revokes_for_a_killed_one_and_not_for_a_live_one(self):
        killed = Run(BOTH, "echo up; read line", flags=["--name", "killed"])
        live = Run(policy({"oauth2": CLIENT}), "echo up; read line")
        for run in killed, live:
            self.assertEqual(run.process.stdout.readline(), "up\n")
        killed.process.kill()
        killed.wait()
        self.assertEqual(len(self.gateway.alive() + self.github.alive()), 2)
        following = self.succeed(policy({"secret": "subject"}), "true")
        self.assertEqual((self.gateway.alive() + self.github.alive(), len(self.login.alive())), ([], 1))
        self.assertEqual([record["sandbox"]["name"] for record in following.records("revoke")], 2 * ["killed"])
        self.assertEqual((live.wait("\n").result.returncode, self.login.alive()), (0, []))

    def test_a_run_says_what_it_leaves_to_the_next(self):
        self.github.faults["/token"] = (*DOWN, {"Retry-After": "30"})
        run = self.succeed(policy({"githubApp": APP}), "true")
        self.assertRegex(run.result.stderr,
                         "the lease postern-run-.*down for maintenance.* the next run will try again")
        self.assertEqual((len(list(RUN_JOURNAL.glob("leases/*"))), len(self.github.seen("/token"))), (1, 1))
