"""What the example policies must refuse, beside a request that gets through."""

import json

from models_test import Agent


class Examples(Agent):
    def test_one_repository_follows_a_listing_to_its_second_page(self):
        script = """
            next=$(curl -sSfi https://api.github.com/repos/acme/app/issues | sed -n 's/^link: <\\(.*\\)>.*/\\1/ip')
            curl -sSf "$next"
            curl -sS https://api.github.com/repositories/43/issues
            curl -sS https://api.github.com/repositories/42/actions/variables
        """
        self.succeed(self.example("one-repository", "github", repository="acme/app", id="42"), "sh", "-ec", script)
        self.assertEqual([request["target"] for request in self.authenticated("api.github.com")],
                         ["/repos/acme/app/issues", "/repositories/42/issues?page=2"])
        self.assertEqual(len(self.denied_requests()), 2)

    def test_model_api_refuses_the_providers_fetch_tool(self):
        def ask(**more):
            call = {"model": "stand-in", "messages": [], **more}
            return self.succeed(self.example("model-api", "anthropic"), "curl", "--silent", "--json", json.dumps(call),
                                "https://api.anthropic.com/v1/messages")

        self.assertIn("message_stop", ask())
        self.assertIn("needs 'web_fetch'", ask(tools=[{"type": "web_fetch_20250910", "name": "web_fetch"}]))
