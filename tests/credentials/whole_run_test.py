"""The example that uses everything: a model behind a gateway, and one repository."""

import base64
import json
from pathlib import Path

from fronts import Case
from standins import litellm

POLICY = (Path(__file__).parent / "../../examples/auto-remediation.yaml").read_text()
SCRIPT = """
curl -sS https://api.anthropic.com/v1/messages -H "x-api-key: $ANTHROPIC_API_KEY" -H 'content-type: application/json' \\
  -d '{"model": "small"}'
curl -sS https://api.anthropic.com/key/generate -d '{}'
git clone -q https://github.com/acme/app && cat app/README
git clone -q https://github.com/acme/secrets || echo no other repository
git -C app push -q origin HEAD:other || echo no push
env; cat app/.git/config
"""


class WholeRun(Case):
    def test_two_credentials_at_the_gateway_one_clone_and_no_key_afterwards(self):
        run = self.succeed(POLICY, SCRIPT, secrets={"edge-header": litellm.EDGE},
                           flags=["--set", "repository=acme/app"])
        self.assertRegex(run.result.stdout, '^{"content": "hello from the model"}{"reason":"request-not-allowed".*\n'
                                            "this is acme/app\nno other repository\nno push\n")
        [(key, at_gateway)], [(token, at_github)] = self.gateway.keys.items(), self.github.tokens.items()
        [message] = self.gateway.seen("/v1/messages")
        self.assertEqual((message.headers["x-api-key"], message.headers["x-edge-auth"]),
                         (key, f"Bearer {litellm.EDGE}"))
        self.assertEqual((at_gateway.asked["max_budget"], at_github.names, at_github.permissions),
                         (5, ["acme/app"], {"contents": "read"}))
        self.assertEqual([request.path for request in self.github.requests if "secrets" in request.path], [])
        self.assertEqual([one.path for one in self.github.requests if "receive-pack" in one.path + one.query], [])
        self.assertEqual((at_gateway.deleted, at_github.revoked), (True, True))
        for secret in key, token, litellm.EDGE, litellm.ADMIN_KEY:
            self.assertNotIn(secret, run.result.stdout + run.result.stderr + run.audit.read_text())

        statement = json.loads(base64.b64decode(run.records("run-record")[-1]["envelope"]["payload"]))
        minted = [each for each in statement["predicate"]["credentials"] if "lease" in each]
        self.assertEqual({(each["lease"], each["mintedAt"]) for each in minted},
                         {(record["lease"], record["time"]) for record in run.records("mint")})
        self.assertCountEqual([each["revokedAt"] for each in minted], [record["time"] for record in run.records("revoke")])
