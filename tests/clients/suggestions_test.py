"""A rule of the closing summary, pasted as it was printed, lets the job go on and allows no other write."""

import json

import testbed
from advised import COMMIT, CURL, AdvisedTest
from origins import repositories, unlisted

KNOWN = "{hosts: [code.test], http: [{paths: [/known]}]}"


class Suggestions(AdvisedTest):
    def fixed(self, policy, *job):
        """The job fails, and works with the summary's rules. Returns that policy."""
        pasted = self.pasted(policy, self.refuse(policy, *job))
        self.succeed(pasted, *job)
        self.assertEqual(self.records(verdict="deny"), [])
        return pasted

    def test_deletes_are_named_one_by_one(self):
        job = *CURL, "-X", "DELETE", "https://code.test/f[1-17]", "https://code.test/a%20b*'%C3%A9\""
        policy = self.with_rules(KNOWN)
        self.refuse(policy, *job)
        for allowing in self.suggested(*policy), self.fixed(policy, *job):
            self.succeed(allowing, *job)
            self.refuse(allowing, *CURL, "-X", "DELETE", "https://code.test/f18", "https://code.test/a%20bc'%C3%A9\"")
            self.assertEqual(len(self.denied_requests()), 2)

    def test_a_refused_clone_gets_fetch_and_a_refused_push_gets_push(self):
        repositories.make("acme/app", {"README": "app"})
        first = repositories.head("acme/app")
        fetching = self.fixed(self.with_rules(KNOWN), "git", "clone", "https://code.test/acme/app.git")
        self.assertEqual(self.rules(fetching)[1:], ["{hosts: [code.test], git: {fetch: [acme/app]}}  # once"])
        pushing = self.fixed(fetching, "sh", "-ec", f"{COMMIT}; git -C app push")
        self.assertEqual(self.rules(pushing)[2:],
                         ["{hosts: [code.test], git: {push: [acme/app]}}  # once; it allows a PUSH"])
        self.assertNotEqual(repositories.head("acme/app"), first)

    def test_a_refused_port_gets_a_rule_for_that_port_marked_as_a_guess(self):
        for url, fields in ((f"https://code.test:{unlisted.SECURE}", "protocol: tcp, ports: [8443], name"),
                            ("http://code.test", "[code.test], protocol: http, name")):
            for policy in self.with_rules(), self.with_rules(KNOWN):
                with self.subTest(url=url, rules=self.rules(policy)):
                    pasted = self.fixed(policy, *CURL, url)
                    (added,) = self.rules(pasted)[len(self.rules(policy)):]
                    self.assertIn(fields, added)
                    self.assertIn("a guess", added)
                    self.assertIn("unreviewed", self.warnings(pasted))

    def test_a_lookup_whose_port_is_unknown_is_a_guess_that_leads_to_the_port(self):
        testbed.write(self.workspace / "settings", f"url = https://code.test:{unlisted.SECURE}\n")
        job = *CURL, "--config", "settings"
        nothing = self.with_rules()
        guessed = self.pasted(nothing, self.refuse(nothing, *job))
        self.assertIn("port 443 is a guess", self.rules(guessed)[0])
        self.assertIn("unreviewed", self.warnings(guessed))
        self.fixed(guessed, *job)

    def test_a_refused_websocket_gets_its_upgrade(self):
        socket = (f"const socket = new (require('{testbed.TOOLS}/node_modules/ws'))('wss://code.test/socket');"
                  " socket.on('open', () => socket.close())")
        self.fixed(self.with_rules(KNOWN), "node", "-e", socket)

    def test_a_policy_in_json_gets_the_comments_too(self):
        policy = self.saved(json.dumps({"apiVersion": "postern.dev/v1alpha1", "kind": "EgressPolicy",
                                        "metadata": {"name": "test"}, "spec": {"egress": [{"hosts": ["web.test"]}]}}))
        self.refuse(policy, *CURL, "https://code.test")
        self.assertIn("port 443 is a guess", self.rules(self.suggested(*policy))[-1])
