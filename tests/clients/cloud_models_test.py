"""The clouds' own SDKs, and Claude Code, through a rule with an llm block."""

import json

import testbed
from models_test import ANSWER, Agent
from origins import clouds, models
from sandbox import INJECT_BEARER
from testbed import SECRET, TOOLS

PREAMBLE = "Mind the gap."
ARN = "arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.anthropic.claude-stand-in-v1:0"
RULES = {
    "bedrock": ("bedrock-runtime.us-east-1.amazonaws.com",
                [{"credential": "token", "sigv4": {"region": "us-east-1", "service": "bedrock"}}]),
    "vertex": ("aiplatform.googleapis.com", INJECT_BEARER),
    "gemini": ("generativelanguage.googleapis.com", [{"credential": "token", "header": "x-goog-api-key"}]),
    "azure": ("acme.openai.azure.com", INJECT_BEARER)}
NO_METADATA_SERVER = "env", "AWS_EC2_METADATA_DISABLED=true", "METADATA_SERVER_DETECTION=none"


class CloudModels(Agent):
    def guarded(self, cloud, **llm):
        models.bodies.clear()
        host, inject = RULES[cloud]
        flags = self.policy({"hosts": [host], "inject": inject, "llm": {"preamble": PREAMBLE, **llm}})
        if cloud == "bedrock":
            keys = testbed.write(self.folder / "keys", f"{clouds.ACCESS_KEY}:{SECRET}")
            flags[-1] = f"token=file:{keys}"
        return flags

    def calls(self, cloud, model, **llm):
        return self.succeed(self.guarded(cloud, **llm), *NO_METADATA_SERVER, "node", TOOLS / "cloud_calls.mjs", cloud,
                            model).splitlines()

    def assert_guarded(self, usage):
        self.assertEqual([json.dumps(body).count(PREAMBLE) for body in models.bodies], [1] * len(usage))
        self.assertEqual([(record["tokens"]["input"], record["tokens"]["output"])
                          for record in self.records(status=200) if "tokens" in record], usage)

    def test_each_call_is_answered_and_metered(self):
        three = [ANSWER, ANSWER, "9"]
        # The calls would not fit into this budget unless each were settled.
        for cloud, model, lines, usage in (("bedrock", ARN, three * 2, [(7, 8)] * 2 + [(1, 2)] * 2),
                                           ("vertex", "stand-in@1", three * 2, [(9, 10)] * 2 + [(1, 2)] * 2),
                                           ("gemini", "stand-in", three, [(9, 10)] * 2),
                                           ("azure", "stand-in", [ANSWER] * 2, [(3, 4), (5, 6)])):
            with self.subTest(cloud):
                budget = "10k" if cloud in ("vertex", "gemini") else "140k"
                self.assertEqual(self.calls(cloud, model, models=["*stand-in*"], maxTokens=budget), lines)
                self.assert_guarded(usage)
                self.assertEqual(len(self.records(model=model)), len(lines))

    def test_each_sdk_shows_a_refusal_and_does_not_repeat_it(self):
        for cloud, errors in (("bedrock", ["ValidationException"] * 3 + ["BadRequestError"] * 3),
                              ("vertex", ["ApiError"] * 3 + ["PermissionDeniedError"] * 3),
                              ("azure", ["PermissionDeniedError"] * 2)):
            with self.subTest(cloud):
                lines = self.calls(cloud, "claude-other", models=["stand-in"])
                self.assertEqual([line.partition(":")[0] for line in lines], errors)
                for line in lines:
                    self.assertIn("postern: model-not-allowed: the request names the model 'claude-other'", line)
                self.assertEqual((len(self.denied_requests()), models.bodies), (len(errors), []))

    def test_claude_code_runs_a_tool_and_shows_the_end_of_its_budget(self):
        for cloud, settings in (
                ("bedrock", ["CLAUDE_CODE_USE_BEDROCK=1", "AWS_REGION=us-east-1", "AWS_ACCESS_KEY_ID=placeholder",
                             "AWS_SECRET_ACCESS_KEY=placeholder"]),
                ("vertex", ["CLAUDE_CODE_USE_VERTEX=1", "CLOUD_ML_REGION=global", "ANTHROPIC_VERTEX_PROJECT_ID=p",
                            "CLAUDE_CODE_SKIP_VERTEX_AUTH=1"])):
            with self.subTest(cloud):
                models.tool_results.clear()
                ask = *NO_METADATA_SERVER, *settings, "claude", "--print", "please run <expr 6 + 36>", "--allowedTools", "Bash"
                self.assertEqual(self.succeed(self.guarded(cloud, maxTokens="500k"), *ask).strip(), ANSWER)
                self.assertIn("42", "".join(models.tool_results))
                self.assertEqual({body["system"][-1]["text"] for body in models.bodies}, {PREAMBLE})
                self.assertEqual(self.denied_requests(), [])
                self.assertIn("postern: token-limit", self.refuse(self.guarded(cloud, maxTokens="1k"), *ask))
