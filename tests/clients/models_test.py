"""The official SDKs and coding agents, with only a placeholder, against stand-ins for the model APIs."""

import json
import os
import pty
import re

from origins import models, web
from origins.models import WORDS
from sandbox import INJECT_BEARER, ClientTest
from testbed import BEARER, GREETING, SECRET, TOOLS

ANSWER = "".join(WORDS)


class Sdks(ClientTest):
    def streams(self, policy, program, ending):
        """The stand-in says no more until the client has shown the first word."""
        models.may_go_on.clear()
        self.addCleanup(models.may_go_on.set)
        client = self.start(policy, "node", TOOLS / program)
        first = client.stdout.readline()
        models.may_go_on.set()
        self.assertEqual((first + self.finish(client)[0]).splitlines(), [*WORDS, ending])

    def test_anthropic(self):
        self.streams(self.example("model-api", "anthropic"), "stream_anthropic.mjs", "end_turn")
        self.authenticated("api.anthropic.com", "x-api-key", SECRET)

    def test_openai(self):
        policy = self.policy({"hosts": ["api.openai.com"], "inject": INJECT_BEARER}, env="OPENAI_API_KEY")
        self.streams(policy, "stream_openai.mjs", "completed")
        self.authenticated("api.openai.com")


class Agent(ClientTest):
    def setUp(self):
        super().setUp()
        models.may_go_on.set()
        models.tool_results.clear()


class ClaudeCode(Agent):
    def finds_a_placeholder_in(self, variable, policy):
        """The stand-in has it run a command, and sees the result in the next request."""
        output = self.succeed(policy, "claude", "--print", f"please run <printenv {variable}>",
                              "--allowedTools", "Bash")
        self.assertEqual(output.strip(), ANSWER)
        self.assertRegex("".join(models.tool_results), '^"postern-placeholder-')

    def model_requests(self):
        return [(request["x-api-key"], request["authorization"]) for request in web.take_requests()
                if request["target"].startswith("/v1/messages")]

    def test_works_under_its_example_with_an_api_key(self):
        self.finds_a_placeholder_in("ANTHROPIC_API_KEY", self.example("claude-code", "anthropic"))
        self.assertEqual(set(self.model_requests()), {(SECRET, "")})

    def test_web_fetch_reads_the_examples_site_and_no_other(self):
        def fetch(host):
            models.bodies.clear()
            call = json.dumps({"url": f"https://{host}/hello.txt", "prompt": "Quote it."})
            self.succeed(self.example("claude-code", "anthropic", site="public.test"), "claude", "--print",
                         f"please call WebFetch <{call}>", "--allowedTools", "WebFetch")
            self.assertTrue(self.records(path="/api/web/domain_info", status=200))
            return json.dumps(models.bodies)

        self.assertIn(GREETING.strip(), fetch("public.test"))
        self.assertNotIn(GREETING.strip(), fetch("registry.test"))
        self.assertTrue(self.records(host="registry.test", verdict="deny"))

    def test_works_with_a_bearer_token(self):
        for variable in "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN":
            with self.subTest(variable=variable):
                rule = {"hosts": ["api.anthropic.com"], "inject": INJECT_BEARER}
                self.assertEqual(self.succeed(self.policy(rule, env=variable), "claude", "--print", "hello").strip(),
                                 ANSWER)
                self.assertEqual(set(self.model_requests()), {("", BEARER)})

    def first_screen(self, policy):
        terminal, far_end = pty.openpty()
        self.addCleanup(os.close, terminal)
        client = self.start(policy, "claude", stdin=far_end, stdout=far_end, stderr=far_end, start_new_session=True)
        os.close(far_end)
        shown, found = b"", None
        while not found:
            shown += os.read(terminal, 4096)
            # It moves the cursor in place of spaces.
            found = re.search(rb"Unabletoconnect|Choosethetextstyle", re.sub(rb"\x1b\[[^a-zA-Z]*.| ", b"", shown))
        client.terminate()
        client.wait()
        return found[0]

    def test_starts_in_a_terminal_only_with_the_examples_connectivity_check(self):
        self.assertEqual(self.first_screen(self.example("claude-code", "anthropic")), b"Choosethetextstyle")
        self.assertEqual(self.first_screen(self.example("model-api", "anthropic")), b"Unabletoconnect")


class Codex(Agent):
    ASK = "codex exec --skip-git-repo-check hello"

    def answers(self, script):
        self.assertEqual(self.succeed(self.example("codex", "openai"), "sh", "-ec", script).strip(), ANSWER)
        self.authenticated("api.openai.com")
        self.assertEqual(set(self.denied_requests()), {("GET", "/v1/responses")})  # the WebSocket

    def test_works_under_its_example(self):
        self.answers(self.ASK)

    def test_works_over_a_websocket_where_there_is_no_guard(self):
        rule = {"hosts": ["api.openai.com"], "inject": INJECT_BEARER, "upgrade": ["websocket"]}
        self.assertEqual(self.succeed(self.policy(rule, env="CODEX_API_KEY"), *self.ASK.split()).strip(), ANSWER)
        self.assertTrue(self.records(path="/v1/responses", status=101))
        self.assertEqual(self.records(method="POST"), [])

    def test_works_after_logging_in_with_the_placeholder(self):
        self.answers(f"printenv CODEX_API_KEY | codex login --with-api-key; unset CODEX_API_KEY; {self.ASK}")

    def test_its_own_sandbox_works_inside_posterns(self):
        self.assertEqual(self.succeed(self.example("codex", "openai"), "codex", "sandbox", "--", "echo", "in"), "in\n")

    def test_in_a_repository_its_own_sandbox_must_be_off(self):
        policy = self.example("codex", "openai")
        self.succeed(policy, "git", "init", "--quiet")
        self.assertIn("namespace", self.refuse(policy, "codex", "sandbox", "--", "echo", "in"))
        self.assertEqual(self.succeed(policy, "codex", "sandbox", "-c", "sandbox_mode=danger-full-access", "--",
                                      "echo", "in"), "in\n")
