"""GitHub's awkward moments: a new token that its replicas do not know yet, and its rate limits."""

import json
import re
import time

from fronts import APP, RUN_JOURNAL, Case, Sandbox, finish, policy, secret_flags
from standins.github import SECONDARY_LIMIT, app_key
from testbed import wait_for, write

GIT = [{"hosts": ["github.com"], "inject": [{"credential": "key", "basic": "x-access-token"}]}]
REFS = "https://github.com/acme/app.git/info/refs?service=git-upload-pack"
PROBE = "/repos/acme/app"


class GithubLag(Case):
    def test_the_first_clone_works(self):
        self.github.lag = [404, None, 401, None, None, 403]
        run = self.succeed(policy({"githubApp": APP}, egress=GIT),
                           "git clone -q https://github.com/acme/app && cat app/README")
        self.assertEqual((run.result.stdout, len(self.github.tokens), self.github.alive()), ("this is acme/app\n", 1, []))

    def test_the_first_use_works(self):
        self.github.lag = [404, 404]
        sandbox = self.start_agent().add(policy({"githubApp": APP, "mint": "firstUse"}, egress=GIT))
        self.assertEqual(sandbox.get(REFS), "200")

    def test_a_token_serves_until_its_successor_works(self):
        self.github.lifetime = 4
        agent = self.start_agent()
        sandbox = agent.add(policy({"githubApp": APP}))
        self.github.lifetime = 8
        stall = self.github.stall(PROBE)
        stall.wait()
        *_, current, successor = self.github.tokens
        sandbox.get()
        self.assertNotIn(successor, [request.headers["x-api-key"] for request in self.api.requests])
        self.assertFalse(self.github.tokens[current].revoked)
        stall.release()
        wait_for("the successor", lambda: sandbox.get() == "200" and self.api.last_key() != current)
        wait_for("the revocation", lambda: current in [one.bearer() for one in self.github.seen("/installation/token")])
        wait_for("a successor that waits", lambda: "first used after" in agent.records("mint")[-1]["detail"])

    def test_a_successor_that_never_works_is_revoked_and_its_predecessor_is_not(self):
        self.github.lifetime = 3
        agent = self.start_agent()
        sandbox = agent.add(policy({"githubApp": {**APP, "timeout": 3}}))
        self.github.lifetime, self.github.faults[PROBE] = 3600, (404, {"message": "Not Found"})
        failed = agent.await_record("mint-failed")
        self.assertIn("cannot read acme/app with the new GitHub token", failed["detail"])
        wait_for("its revocation", lambda: failed["lease"] in [record["lease"] for record in agent.records("revoke")])
        agent.await_record("expire")
        self.assertEqual((sandbox.get(), self.api.requests), ("503", []))
        self.assertNotIn(sandbox.status()["leases"]["key"], [record["lease"] for record in agent.records("revoke")])
        self.github.faults.clear()
        wait_for("a token that works", lambda: sandbox.get() == "200")

    def test_a_first_token_that_never_works_starts_nothing(self):
        self.github.faults[PROBE] = (404, {"message": "Not Found"})
        self.refuse(policy({"githubApp": {**APP, "timeout": 3}}), "cannot read acme/app with the new GitHub token")
        self.assertEqual([token.revoked for token in self.github.tokens.values()], [True])

    def test_a_token_that_is_not_known_yet_does_not_count_as_revoked(self):
        self.github.lag = [401, 401]
        self.refuse(policy({"githubApp": {**APP, "installationId": 88}}), "a token for rival/app")
        self.assertEqual([token.revoked for token in self.github.tokens.values()], [True])

    def test_a_token_is_revoked_when_postern_is_killed_while_it_waits(self):
        agent, stall = self.start_agent(), self.github.stall(PROBE)
        adding = Sandbox(agent).start_adding(policy({"githubApp": APP}))
        stall.wait()
        agent.stop(minters_too=True)
        finish(adding)
        self.github.faults["/installation/token"] = (401, {"message": "Bad credentials"})
        agent.start()
        self.assertIn("Bad credentials", agent.await_record("revoke-failed")["detail"])
        self.github.faults.clear()
        agent.await_empty_journal()
        self.assertEqual(([token.revoked for token in self.github.tokens.values()], agent.records("lease-lost")),
                         ([True], []))


class GithubLimits(Case):
    def test_a_mint_waits_as_long_as_github_asks_and_at_least_a_minute(self):
        spent = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": int(time.time()) + 3000}
        agent = self.start_agent()
        for route, reply, waits in [
            ("/access_tokens", (403, SECONDARY_LIMIT), [60]),
            ("/access_tokens", (429, SECONDARY_LIMIT, {**spent, "X-RateLimit-Remaining": "10"}), [60]),
            ("/access_tokens", (403, SECONDARY_LIMIT, {"Retry-After": "5"}), [60]),
            ("/access_tokens", (429, SECONDARY_LIMIT, {"Retry-After": "300"}), [300]),
            ("/installation", (403, SECONDARY_LIMIT), [60]),
            ("/installation", (403, {"message": "API rate limit exceeded"}, spent), range(2000, 3001)),
            ("/access_tokens", (403, {"message": "This installation has been suspended"}), [0]),
        ]:
            with self.subTest(reply):
                self.github.faults = {route: reply}
                said = agent.try_add(policy({"githubApp": APP}))[1].stderr
                self.assertIn(reply[1]["message"], said)
                self.assertIn(int((re.findall(r"wait (\d+) s before", said) or [0])[0]), waits)

    def test_github_is_not_asked_meanwhile(self):
        agent = self.start_agent()
        limited, other = [agent.add(policy({"secret": "subject"})) for _ in range(2)]
        self.github.faults = {"/77/access_tokens": (403, SECONDARY_LIMIT), "/88/access_tokens": (422, {})}
        edits = [(sandbox, write(policy({"githubApp": {**APP, "installationId": number}})))
                 for sandbox, number in [(limited, 77), (other, 88)]]
        key = secret_flags({"app-key": app_key()})

        def other_was_tried_three_times():
            for sandbox, edit in edits:
                self.assertIn("cannot make a GitHub token", sandbox.update("--policy", edit, *key).stderr)
            return len(self.github.seen("/88/access_tokens")) >= 3

        wait_for("the usual retries", other_was_tried_three_times)
        self.assertEqual(len(self.github.seen("/77/access_tokens")), 1)

    def test_a_revocation_waits_too(self):
        self.github.faults["/installation/token"] = (403, SECONDARY_LIMIT)
        self.assertIn("the next run will try again", self.succeed(policy({"githubApp": APP}), "true").result.stderr)
        [request], [file] = self.github.seen("/installation/token"), RUN_JOURNAL.glob("leases/*/lease.json")
        self.assertGreater(json.loads(file.read_text())["due"] / 1000, request.time + 59.9)

    def test_a_token_that_a_limit_keeps_from_being_tried_is_used_after_a_wait(self):
        self.github.lifetime = 8
        self.github.faults[PROBE] = (403, SECONDARY_LIMIT)
        run = self.succeed(policy({"githubApp": APP}), "true")
        self.assertIn("first used after", run.records("mint")[0]["detail"])
        self.assertEqual(len({request.bearer() for request in self.github.seen(PROBE)}), len(self.github.seen(PROBE)))
