"""Headless Chromium, with the line that docs/clients.md gives for its certificate store."""

import re
import shutil

import testbed
from origins import web
from sandbox import INJECT_BEARER, ClientTest

LOAD = "chromium --headless --dump-dom https://web.test/page.html"


class Chromium(ClientTest):
    def setUp(self):
        super().setUp()
        shutil.copy(testbed.TOOLS / "page.html", testbed.SERVED / "web")
        self.allowed = self.policy({"hosts": ["web.test"], "inject": INJECT_BEARER, "upgrade": ["websocket"]},
                                   {"hosts": ["public.test"]})

    def test_loads_a_page_after_the_documented_line(self):
        manual = (testbed.EXAMPLES.parent / "docs/clients.md").read_text()
        (line,) = re.findall(r"^.*certutil -.*$", manual, re.M)
        # Chromium must also know the CA that stands in for a public root.
        shutil.copy(testbed.AUTHORITY, self.workspace / "origins.pem")
        origins = "certutil -d ~/.pki/nssdb -A -n origins -t C,, -i origins.pem"
        page = self.succeed(self.allowed, "sh", "-ec", f"{line}\n{origins}\n{LOAD}")
        self.assertEqual(re.findall(r'<pre id="log">([^<]*)', page), [
            "h2\ninspected: hello from the origin\npassed: loaded\ndenied: failed\nsocket: echoed"], self.troubles())
        self.authenticated("web.test")
        self.assertTrue(self.records(action="pass", host="public.test", verdict="allow"))

    def test_needs_that_line(self):
        output, errors = self.finish(self.start(self.allowed, "sh", "-c", f"{LOAD}; true"))
        self.assertIn("ERR_CERT_AUTHORITY_INVALID", output + errors)
        self.assertEqual(web.take_requests(), [])
