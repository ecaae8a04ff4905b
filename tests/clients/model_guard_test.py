"""The official SDKs and coding agents through a rule with an llm block."""

import json

from models_test import ANSWER, Agent
from origins import models
from sandbox import INJECT_BEARER
from testbed import TOOLS

PREAMBLE = 'Mind "the" gap.\n'


class ModelGuard(Agent):
    def setUp(self):
        super().setUp()
        models.bodies.clear()

    def guarded(self, env=None, **llm):
        rule = {"hosts": ["api.anthropic.com", "api.openai.com"], "inject": INJECT_BEARER,
                "llm": {"preamble": PREAMBLE, **llm}}
        return self.policy(rule, env=env)

    def usage(self):
        return [(record["tokens"]["input"], record["tokens"]["output"]) for record in self.records(method="POST", status=200)]

    def test_sdks_are_answered_and_metered(self):
        output = self.succeed(self.guarded(models=["stand-*"]), "node", TOOLS / "guarded_calls.mjs", "stand-in")
        self.assertEqual(output.splitlines(), [ANSWER] * 3)
        message, chat, response = models.bodies
        self.assertEqual([block["text"] for block in message["system"]], ["Be brief.", PREAMBLE])
        self.assertEqual(chat["messages"][0], {"role": "system", "content": PREAMBLE})
        self.assertEqual(response["instructions"], PREAMBLE)
        self.assertEqual(len(self.records(model="stand-in")), 3)
        self.assertEqual(sorted(self.usage()), [(1, 2), (3, 4), (5, 6)])

    def test_sdks_send_a_replys_blocks_back(self):
        self.assertEqual(self.succeed(self.guarded(), "node", TOOLS / "tool_turns.mjs").splitlines(), [ANSWER] * 3)
        self.assertEqual(len(models.bodies), 6)

    def test_a_server_that_takes_one_system_message_and_no_stream_options(self):
        call = {"model": "strict", "stream": True, "messages": [{"role": "system", "content": "Be brief."}]}
        output = self.succeed(self.guarded(), "curl", "--silent", "--fail-with-body", "--json", json.dumps(call),
                              "https://api.openai.com/v1/chat/completions")
        self.assertIn(models.WORDS[-1], output)
        joined = {"role": "system", "content": PREAMBLE + "\n\nBe brief."}
        self.assertEqual(models.bodies[-1], {**call, "messages": [joined]})

    def test_every_field_of_the_sdks_types_is_classed(self):
        words = ["web_search", "web_fetch", "mcp", "code_execution", "url_sources", "prompt", "fallbacks",
                 "untyped_tools", "advisor", "file_search", "image_generation", "data_sources", "system_tools"]
        policy = self.policy({"hosts": ["public.test"], "llm": {"allow": words}})
        result = json.loads(self.succeed(policy, "node", TOOLS / "sdk_fields.mjs"))
        self.assertEqual(result["refusals"], {}, "give each a place in userspace-proxy/llm/api_table.hpp")
        self.assertGreater(result["sent"], 1000)
        self.assertEqual(len(self.records(layer="http", status=200)), result["sent"])

    def test_sdks_show_a_refusal_and_do_not_repeat_it(self):
        output = self.succeed(self.guarded(models=["stand-*"]), "node", TOOLS / "guarded_calls.mjs", "other")
        shown = "PermissionDeniedError: 403 postern: model-not-allowed: the request names the model 'other'"
        self.assertEqual([line[:len(shown)] for line in output.splitlines()], [shown] * 3)
        self.assertEqual(len(self.denied_requests()), 3)
        self.assertEqual(models.bodies, [])

    def test_claude_code_runs_a_tool_and_keeps_its_first_blocks(self):
        output = self.succeed(self.guarded("ANTHROPIC_API_KEY", models=["claude-*"]), "claude", "--print",
                              "please run <echo https://web.test/>", "--allowedTools", "Bash")
        self.assertEqual(output.strip(), ANSWER)
        self.assertIn("https://web.test/", "".join(models.tool_results))
        for body in models.bodies:
            self.assertRegex(body["system"][0]["text"], "^x-anthropic-billing-header")
            self.assertEqual(body["system"][-1], {"type": "text", "text": PREAMBLE})
        self.assertEqual(self.records(path="/v1/messages", verdict="deny"), [])
        self.assertEqual(set(self.usage()), {(1, 2)})

    def test_claude_code_shows_a_refusal(self):
        output = self.refuse(self.guarded("ANTHROPIC_API_KEY", models=["other"]), "claude", "--print", "hello")
        self.assertIn("postern: model-not-allowed", output)
        self.assertEqual(models.bodies, [])

    def test_codex_turns_from_its_websocket_at_once(self):
        output = self.succeed(self.guarded("CODEX_API_KEY"), "codex", "exec", "--skip-git-repo-check", "hello")
        self.assertEqual(output.strip(), ANSWER)
        self.assertEqual({record["status"] for record in self.records(layer="http", verdict="deny")}, {426})
        self.assertLessEqual(len(self.denied_requests()), 2)
        self.assertEqual([json.dumps(body).count(json.dumps(PREAMBLE)[1:-1]) for body in models.bodies], [1])
        self.assertEqual(self.usage(), [(5, 6)])

    def test_codex_needs_its_cached_search_listed_with_an_older_model(self):
        ask = "codex", "exec", "--skip-git-repo-check", "--model", "gpt-5", "hello"
        self.assertIn("needs 'cached_web_search'", self.refuse(self.guarded("CODEX_API_KEY"), *ask))
        self.assertEqual(self.succeed(self.guarded("CODEX_API_KEY", allow=["cached_web_search"]), *ask).strip(), ANSWER)
        self.assertEqual([body["instructions"][:len(PREAMBLE)] for body in models.bodies], [PREAMBLE])

    def test_codex_sends_a_tools_call_and_result_back(self):
        for model, call in (((), "exec <text(6 * 7)>"),
                            (("--model", "gpt-5.5"), 'exec_command <{"cmd": "expr 6 + 36"}>')):
            with self.subTest(call=call):
                models.tool_results.clear()
                output = self.succeed(self.example("codex", "openai"), "codex", "exec", "--skip-git-repo-check", *model,
                                      f"please call {call}")
                self.assertEqual(output.strip(), ANSWER)
                self.assertRegex("".join(models.tool_results), r'(\\n|")42(\\n|")')

    def test_codex_stays_within_a_budget_that_has_room_for_one_call_at_a_time(self):
        ask = "codex", "exec", "--skip-git-repo-check", "please call exec <text(6 * 7)>"
        self.assertEqual(self.succeed(self.guarded("CODEX_API_KEY", maxTokens="250k"), *ask).strip(), ANSWER)
        self.assertEqual(self.usage(), [(5, 6)] * 2)

    def test_codex_searches_only_with_web_search(self):
        script = 'text(await tools.web__run({search_query: [{q: "gap"}]}))'
        ask = "codex", "exec", "--skip-git-repo-check", f"please call exec <{script}>"
        self.succeed(self.guarded("CODEX_API_KEY", allow=["web_search"]), *ask)
        self.assertIn("found by the search", "".join(models.tool_results))
        self.succeed(self.example("codex", "openai"), *ask)
        self.assertTrue(self.records(path="/v1/alpha/search", reason="provider-fetch"))

    def test_codex_shows_a_refusal(self):
        output = self.refuse(self.guarded("CODEX_API_KEY", models=["other"]),
                             "codex", "exec", "--skip-git-repo-check", "hello")
        self.assertIn("postern: model-not-allowed", output)
        self.assertLessEqual(len(self.records(reason="model-not-allowed")), 6)
        self.assertEqual(models.bodies, [])
