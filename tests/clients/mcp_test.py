"""MCP's official SDK, its conformance suite and Claude Code, through a rule with an mcp block."""

import json
import os
import re
import shutil
import subprocess

import testbed
from models_test import ANSWER, Agent
from origins import models
from sandbox import INJECT_BEARER
from testbed import DEADLINE, TOOLS, TOP

CALLS = TOP / "mcp-calls"
REFUSED = "ProtocolError 403 postern: mcp-not-allowed: "


def setUpModule():
    settings = {"ADDRESS": testbed.MCP, "CERTIFICATE": testbed.CERTIFICATE, "KEY": testbed.KEY,
                "BEARER": testbed.BEARER, "CALLS": CALLS, "PATH": os.environ["PATH"]}
    testbed.start_server((testbed.MCP, 443), "node", shutil.copy(testbed.HERE / "origins/mcp_server.mjs", TOOLS),
                         env=settings)


class Mcp(Agent):
    def setUp(self):
        super().setUp()
        CALLS.write_text("")

    def sdk_is_held_to_the_rule(self, era, **negotiated):
        access = {"path": "/mcp", "resources": ["docs://public/**"], "prompts": ["public"],
                  "tools": ["search", {"name": "read_file", "arguments": {"repo": ["acme/*"]}}, "test_elicitation"]}
        policy = self.policy({"hosts": ["mcp.test"], "inject": INJECT_BEARER, "mcp": access})
        self.assertEqual(json.loads(self.succeed(policy, "node", TOOLS / "mcp_client.mjs", era)), {
            **negotiated,
            "tools": ["search", "read_file", "test_elicitation"],
            "resources": ["docs://public/guide"],
            "templates": ["docs://public/pages/{id}"],
            "prompts": ["public"],
            "other tool": REFUSED + "tool:delete_repository",
            "other argument": REFUSED + "tool:read_file is allowed only with other arguments",
            "other resource": REFUSED + "resource:docs://private/guide",
            "other resource by dots": REFUSED + "resource:docs://public/../private/guide",
            "other subscription": REFUSED + "resource:docs://private/guide",
            "other completion": REFUSED + "resource:docs://private/pages/{id}",
            "other completion by dots": REFUSED + "resource:docs://public/pages/../../",
            "other prompt": REFUSED + "prompt:private",
            "tool": "a file of acme/café", "question": "Hello!", "resource": "public", "subscription": "watched",
            "completion": ["1"], "prompt": "public"})
        self.assertEqual(CALLS.read_text().split(), ["read_file", "test_elicitation", "test_elicitation"])
        self.assertEqual(len(self.denied_requests()), 8)

    def test_sdk_with_a_session(self):
        self.sdk_is_held_to_the_rule("legacy", revision="2025-11-25", session=True)
        self.assertTrue(self.records(method="GET", status=200) and self.records(method="DELETE", status=200))

    def test_sdk_without_a_session(self):
        self.sdk_is_held_to_the_rule("2026-07-28", revision="2026-07-28", session=False)

    def test_claude_code_sees_and_calls_only_the_examples_tools(self):
        def ask(repository):
            models.bodies.clear()
            models.tool_results.clear()
            policy = self.example("mcp-tools", "anthropic", server="mcp.test") + ["--secret", f"mcp=file:{TOP}/secret"]
            servers = {"mcpServers": {"corp": {"type": "http", "url": "https://mcp.test/mcp"}}}
            prompt = f"please call mcp__corp__read_file <{json.dumps({'repo': repository})}>"
            output = self.succeed(policy, "claude", "--print", prompt, "--mcp-config", json.dumps(servers),
                                  "--allowedTools", "mcp__corp")
            self.assertEqual(output.strip(), ANSWER)
            return "".join(models.tool_results)

        self.assertIn("a file of acme/app", ask("acme/app"))
        self.assertEqual(set(re.findall(r"mcp__corp__(\w+)", json.dumps(models.bodies))), {"search", "read_file"})
        self.assertEqual(self.records(host="mcp.test", verdict="deny"), [])
        self.assertIn("postern: mcp-not-allowed: tool:read_file", ask("rival/app"))
        self.assertEqual(CALLS.read_text().split(), ["read_file"])

    def test_conformance_suite_gives_the_same_results(self):
        # Its tests of headers cannot use TLS. It exits with 1, since the server lacks some of its fixtures.
        def command(host, revision, folder):
            return ["node", TOOLS / "mcp_conformance.mjs", "server", "--url", f"http://{host}:8080/mcp",
                    "--requirements", revision, "--output-dir", self.workspace / folder]

        def results(folder):
            return sorted((re.sub(r"-\d{4}-\d\d-\d\dT.*", "", file.parent.name), check["name"], check["status"])
                          for file in (self.workspace / folder).glob("*/checks.json")
                          for check in json.loads(file.read_text()) if check["status"] != "INFO")

        access = {"path": "/mcp", **{kind: ["*"] for kind in ("tools", "resources", "prompts", "methods")}}
        policy = self.policy({"hosts": ["mcp.test"], "ports": [8080], "protocol": "http", "mcp": access})
        for revision, fewest in ("2025-11-25", 60), ("2026-07-28", 135):
            with self.subTest(revision=revision):
                direct = command(testbed.MCP, revision, f"direct-{revision}")
                subprocess.run(direct, capture_output=True, timeout=DEADLINE)
                self.refuse(policy, *command("mcp.test", revision, revision))
                self.assertEqual(results(revision), results(f"direct-{revision}"))
                self.assertGreater([status for *_, status in results(revision)].count("SUCCESS"), fewest)
                self.assertTrue(any("tool:test_simple_text" in record.get("operations", "") for record in self.records()))
