"""Each language's own HTTP client and resolver."""

import os
import re

import testbed
from sandbox import INJECT_BEARER, ClientTest
from testbed import GREETING, TOOLS, call, places

URL = "https://web.test/hello.txt"


class Runtimes(ClientTest):
    def fetches(self, expected, *command):
        """Under inspection and injection, and then from an origin whose own certificate it must trust."""
        policy = self.policy({"hosts": ["web.test"], "inject": INJECT_BEARER}, {"hosts": ["public.test"]})
        self.assertEqual(self.succeed(policy, *command, URL), expected)
        self.authenticated("web.test")
        self.assertEqual(self.succeed(policy, *command, "https://public.test/hello.txt"), expected)
        self.assertTrue(self.records(action="pass", host="public.test"))

    def test_python_urllib_with_strict_certificate_checks(self):
        self.fetches(GREETING, "/usr/bin/python3", "-c", """if True:
            import ssl, sys, urllib.request
            context = ssl.create_default_context()
            context.verify_flags |= ssl.VERIFY_X509_STRICT  # the default from Python 3.13
            sys.stdout.buffer.write(urllib.request.urlopen(sys.argv[1], context=context).read())""")

    def test_python_requests(self):
        self.fetches(GREETING, "/usr/bin/python3", "-c",
                     "import requests, sys; print(requests.get(sys.argv[1]).text, end='')")

    def test_node_fetch(self):
        self.fetches(GREETING, "node", "-e",
                     "fetch(process.argv[1]).then((reply) => reply.text()).then((text) => process.stdout.write(text))")

    def test_go(self):
        call("go", "build", "-o", TOOLS / "fetch", TOOLS / "fetch.go",
             env={**os.environ, "GOCACHE": places.cache / "go", "CGO_ENABLED": "0", "HOME": self.folder})
        self.fetches(f"HTTP/2.0 {GREETING}", TOOLS / "fetch")

    def test_java(self):
        call("javac", TOOLS / "Fetch.java")
        self.fetches(f"{GREETING}HTTP_2 {GREETING}", "java", "-cp", TOOLS, "Fetch")

    def test_javas_trust_store_holds_the_whole_bundle(self):
        listing = self.succeed(self.injecting("web.test"), "keytool", "-list", "-rfc", "-protected", "-storetype",
                               "PKCS12", "-keystore", "/run/postern/truststore.p12")
        bundle = self.succeed(self.injecting("web.test"), "cat", "/run/postern/ca-bundle.pem")

        def certificates(text):
            return {"".join(block.split()) for block in re.findall("BEGIN CERTIFICATE-+([^-]+)", text)}

        self.assertGreater(len(certificates(bundle)), 50)
        # Each run has a CA of its own.
        self.assertEqual(len(certificates(listing) ^ certificates(bundle)), 2)
        self.assertEqual(listing.count("trustedCertEntry"), bundle.count("BEGIN CERTIFICATE"))


class Musl(ClientTest):
    """A static binary in a root of its own, with the resolv.conf of a Kubernetes pod."""

    def setUp(self):
        super().setUp()
        testbed.write(self.workspace / "etc/resolv.conf", "search jobs.svc.cluster.local svc.cluster.local "
                                                          "cluster.local\nnameserver 192.0.2.99\noptions ndots:5\n")
        call("musl-gcc", "-static", "-o", self.workspace / "fetch", TOOLS / "musl_fetch.c")
        self.allowed = self.injecting("web.test", protocol="http")

    def command(self, host):
        return ("unshare", "--map-current-user", "--root=.", "/fetch", host, "80",
                f"GET /hello.txt HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n")

    def test_gets_through_its_search_list_without_flooding_the_record(self):
        output = self.succeed(self.allowed, "sh", "-ec", 'for _ in $(seq 20); do "$@"; done', "sh",
                              *self.command("web.test"))
        self.assertEqual(output.count(GREETING), 20)
        self.assertEqual(len(self.authenticated("web.test")), 20)
        denied = [record["host"] for record in self.records(layer="dns", verdict="deny")]
        self.assertIn("web.test.jobs.svc.cluster.local", denied)
        self.assertLessEqual(len(denied), 3)
        self.assertNotIn("cluster.local", testbed.outside_lookups())

    def test_is_told_that_a_denied_name_does_not_exist(self):
        self.assertRegex(self.refuse(self.allowed, *self.command("public.test")), "^no such name\n")
