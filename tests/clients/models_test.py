"""The official SDKs and coding agents, with only a placeholder, against stand-ins for the model APIs."""

from origins import models
from origins.models import WORDS
from sandbox import ClientTest
from testbed import BEARER, SECRET, TOOLS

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
        self.streams(self.injecting_as("OPENAI_API_KEY"), "stream_openai.mjs", "completed")
        self.authenticated("api.openai.com", value=BEARER)


class Agents(ClientTest):
    def setUp(self):
        super().setUp()
        models.may_go_on.set()
        models.tool_results.clear()

    def test_claude(self):
        output = self.succeed(self.example("claude-code", "anthropic"), "claude", "--print",
                              "please run <printenv ANTHROPIC_API_KEY>", "--allowedTools", "Bash")
        print(output, self.troubles(), models.tool_results, self.records(layer="http"))

    def test_codex(self):
        client = self.start(self.example("codex", "openai"), "codex", "exec", "--skip-git-repo-check", "hello")
        print(self.finish(client), self.troubles(), self.records(layer="http"))
