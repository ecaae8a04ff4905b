"""Issuers: providers that the node's settings define, and that a policy only names."""

from fronts import APP, GATEWAY, Case, Sandbox, policy
from standins import github, litellm, oauth2
from testbed import write


class Issuers(Case):
    def setUp(self):
        super().setUp()
        self.admin_file = write(litellm.ADMIN_KEY + "\n")
        self.issuers = [
            {"name": "models", "namespaces": ["acme"],
             "litellm": {"url": GATEWAY["url"], "allowAddresses": ["10.2.0.0/16"],
                         "adminSecretFile": str(self.admin_file),
                         "models": ["small", "large"], "maxBudget": 10}},
            {"name": "code", "namespaces": ["*"],
             "githubApp": {"appId": 12, "keySecretFile": str(write(github.app_key())),
                           "repositories": ["${namespace}/a*"], "permissions": {"contents": "write"}}},
            {"name": "exchange", "namespaces": ["acme"],
             "oauth2": {"url": "https://login.test/token", "clientId": oauth2.CLIENT, "podToken": "login",
                        "clientSecretFile": str(write(oauth2.CLIENT_SECRET))}},
        ]
        self.agent = self.start_agent(issuers=self.issuers, requireIssuer=True)

    def add(self, credential, namespace="acme", **settings):
        sandbox = Sandbox(self.agent)
        reply = self.agent.post(sandbox, policy=policy(credential), labels={"namespace": namespace}, **settings)
        return sandbox, reply.get("error", "")

    def test_a_policy_gets_the_issuers_scope_or_less(self):
        for credential, scope in [({"issuer": "models"}, (["small", "large"], 10)),
                                  ({"litellm": {"issuer": "models", "models": ["small"], "maxBudget": 2}},
                                   (["small"], 2))]:
            sandbox, error = self.add(credential)
            self.assertEqual((error, sandbox.get()), ("", "200"))
            asked = self.gateway.keys[self.api.last_key()].asked
            self.assertEqual((asked["models"], asked["max_budget"]), scope)

    def test_more_than_the_issuer_allows_is_refused(self):
        code = {"issuer": "code", "repositories": ["acme/app"], "permissions": {"contents": "read"}}
        for credential, namespace, cause in [
            ({"issuer": "models"}, "rival", 'not for the namespace "rival"'),
            ({"issuer": "other"}, "acme", 'there is no issuer "other"'),
            ({"litellm": {"issuer": "models", "maxBudget": 11}}, "acme", "maxBudget 11"),
            ({"litellm": {"issuer": "models", "models": ["huge"]}}, "acme", '["huge"]'),
            ({"litellm": {"issuer": "models", "url": "https://api.test"}}, "acme", "is the issuer's to set"),
            ({"githubApp": code}, "rival", 'allows ["rival/a*"]'),
            ({"githubApp": {**code, "repositories": ["acme/secrets"]}}, "acme", 'allows ["acme/a*"]'),
            ({"githubApp": {**code, "permissions": {"issues": "read"}}}, "acme", "asks for permissions"),
            ({"issuer": "code"}, "acme", "needs githubApp.repositories"),
            ({"issuer": "exchange", "mint": "firstUse"}, "acme", 'token for the audience "login"'),
        ]:
            with self.subTest(cause):
                self.assertIn(cause, self.add(credential, namespace)[1])
        self.assertIn("only through its issuers",
                      self.add({"githubApp": APP}, secrets={"app-key": github.app_key()})[1])
        self.assertEqual(self.gateway.requests + self.github.requests + self.login.requests, [])
        self.assertEqual(self.add({"githubApp": code})[1], "")

    def test_a_sandboxs_own_resolver_has_no_say(self):
        self.assertEqual(self.add({"issuer": "models"}, resolvers=["192.0.2.53:9"])[1], "")

    def test_the_pods_token_is_exchanged(self):
        sandbox, error = self.add({"issuer": "exchange"}, podTokens={"login": oauth2.SUBJECT_TOKEN, "vault": "other"})
        self.assertEqual((error, sandbox.get()), ("", "200"))
        self.assertEqual(self.login.tokens[self.api.last_key()].form["subject_token_type"],
                         "urn:ietf:params:oauth:token-type:jwt")

    def test_a_rotated_key_file_is_used_and_a_removed_issuer_revokes(self):
        sandbox, _ = self.add({"issuer": "models"})
        self.gateway.admin_key = "sk-admin-rotated"
        self.admin_file.write_text("sk-admin-rotated")
        self.agent.stop()
        self.agent.settings = {}
        self.agent.start()
        self.agent.await_record("revoke")
        self.assertEqual((self.gateway.alive(), sandbox.get()), ([], "503"))
        self.assertIn("there is no issuer", sandbox.status()["problems"][0])
