"""curl, wget, h2load and a WebSocket client, against nginx."""

import filecmp
import os
import re

import testbed
from origins import web
from sandbox import ClientTest
from testbed import GREETING, SERVED, TOOLS

# What nginx offers at each host.
ORIGINS = {"web.test": "HTTP/2.0", "http1.test": "HTTP/1.1"}
VERSIONS = {"--http1.1": "1.1", "--http2": "2"}
CURL = "curl", "--silent", "--show-error", "--fail-with-body"


class Curl(ClientTest):
    def pairings(self):
        return [(flag, host) for flag in VERSIONS for host in ORIGINS]

    def test_gets_the_credential_in_every_pairing_of_versions(self):
        for flag, host in self.pairings():
            with self.subTest(client=flag, origin=host):
                output = self.succeed(self.injecting(host), *CURL, flag, "--compressed", "--write-out",
                                      "%{http_version}", f"https://{host}/hello.txt")
                self.assertEqual(output, GREETING + VERSIONS[flag])
                (request,) = self.authenticated(host)
                if flag == "--http2":
                    self.assertEqual(request["protocol"], ORIGINS[host])

    def test_is_turned_away_by_the_origin_without_injection(self):
        self.assertIn("401", self.refuse(self.policy({"hosts": ["web.test"]}), *CURL, "https://web.test/hello.txt"))

    def test_sees_the_origins_own_certificate_when_passed(self):
        output = self.succeed(self.policy({"hosts": ["public.test"]}), *CURL, "--write-out", "%{certs}",
                              "https://public.test/hello.txt")
        self.assertRegex(output, f"^{GREETING}(?s:.*)Issuer:CN ?= ?origins")

    def test_moves_64_mib_both_ways_with_a_length_and_without(self):
        sent = testbed.write(self.workspace / "sent", os.urandom(64 << 20))
        script = """set -e
            curl -sSf "$1" --upload-file sent "$2/sized"
            cat sent | curl -sSf "$1" --upload-file - "$2/streamed"
            curl -sSf "$1" "$2/streamed" | cmp - sent"""
        for flag, host in self.pairings():
            with self.subTest(client=flag, origin=host):
                self.succeed(self.injecting(host), "sh", "-c", script, "sh", flag, f"https://{host}/uploads")
                self.assertEqual([request["status"] for request in self.authenticated(host)], [201, 201, 200])
                self.assertTrue(filecmp.cmp(sent, SERVED / "web/uploads/sized", shallow=False))
            testbed.call("rm", "-rf", SERVED / "web/uploads")

    def test_is_told_why_a_request_is_denied_and_keeps_its_connection(self):
        policy = self.injecting("web.test", http=[{"paths": ["/hello.txt"]}])
        for flag in VERSIONS:
            with self.subTest(client=flag):
                output = self.succeed(policy, "curl", "--silent", flag, "--write-out",
                                      "[%{http_code} %{num_connects}]", "https://web.test/other",
                                      "https://web.test/hello.txt")
                self.assertRegex(output, rf'(?s)"reason".*\[403 1\]{GREETING}\[200 0\]$')
                self.assertEqual([request["target"] for request in self.authenticated("web.test")], ["/hello.txt"])

    def test_cannot_resolve_a_denied_name_and_no_resolver_hears_of_it(self):
        url = "https://stolen-data.test/"
        self.assertIn("Could not resolve", self.refuse(self.injecting("web.test"), *CURL, url))
        self.assertNotIn("stolen-data", testbed.outside_lookups())
        self.succeed(self.policy({"hosts": ["stolen-data.test"]}), "curl", "--insecure", url)
        self.assertIn("stolen-data", testbed.outside_lookups())


class Wget(ClientTest):
    def test_gets_the_credential(self):
        self.assertEqual(self.succeed(self.injecting("web.test"), "wget", "-O-", "https://web.test/hello.txt"), GREETING)
        self.authenticated("web.test")


class H2load(ClientTest):
    def test_no_request_fails_though_nginx_keeps_closing_connections(self):
        for protocol, flags in ("h2", ["-m", "32"]), ("http/1.1", ["--h1"]):
            for host in ORIGINS:
                with self.subTest(client=protocol, origin=host):
                    output = self.succeed(self.injecting(host), "h2load", "-n", "10000", "-c", "4", *flags,
                                          f"https://{host}/hello.txt")
                    self.assertIn(f"Application protocol: {protocol}\n", output)
                    self.assertRegex(output, "10000 succeeded, 0 failed, 0 errored, 0 timeout\nstatus codes: 10000 2xx",
                                     self.troubles())
                    self.assertEqual(int(re.search(r"\((\d+)\) data", output)[1]), 10000 * len(GREETING))
                    self.assertEqual(len(self.authenticated(host)), 10000)


class WebSocket(ClientTest):
    def test_upgrades_at_the_first_try_with_the_credential(self):
        for host in ORIGINS:
            with self.subTest(origin=host):
                output = self.succeed(self.injecting(host, upgrade=["websocket"]), "node", TOOLS / "websocket.mjs",
                                      f"wss://{host}/socket")
                self.assertEqual(output.split(), ["text", "ping", "1000"])
                # nginx logs it only once both ends have closed.
                requests = testbed.wait_for("nginx's log", web.take_requests)
                self.assertEqual([(request["status"], request["authorization"]) for request in requests],
                                 [(101, testbed.BEARER)])

    def test_needs_the_rules_consent(self):
        output = self.refuse(self.injecting("web.test"), "node", TOOLS / "websocket.mjs", "wss://web.test/socket")
        self.assertIn("Unexpected server response", output)
        self.assertNotIn(101, [request["status"] for request in web.take_requests()])
