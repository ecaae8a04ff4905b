"""Learn mode reads the requests of real clients, and passes only those that it cannot read."""

import shutil

import testbed
from advised import COMMIT, CURL, HEAD, AdvisedTest
from origins import registries, repositories, unlisted, web
from testbed import GREETING

FETCH = " ".join(CURL)
# Prints what the origin says to one line. Its arguments are a host, a port, and then "plain", "tls" or an ALPN name.
TALK = """
import socket, ssl, sys
host, port, way = sys.argv[1:]
peer = socket.create_connection((host, int(port)))
if way != "plain":
    context = ssl.create_default_context()
    if way != "tls":
        context.set_alpn_protocols([way])
    peer = context.wrap_socket(peer, server_hostname=host)
lines = peer.makefile()
if int(port) in (7001, 7002):
    assert lines.readline() == "welcome\\n"
peer.sendall(b"GET key\\n")
assert lines.readline() == "GET key\\n"
"""
# Its arguments are steps: "spare" opens a connection and closes it unused, and "early" opens one for the path
# "/early". Any other path is requested on a new connection.
SPARE = """
import http.client, socket, sys
for step in sys.argv[1:]:
    connection = http.client.HTTPSConnection("code.test")
    if step == "early":
        early = connection
        early.connect()
    elif step == "spare":
        connection.connect()
        socket.socket.shutdown(connection.sock, socket.SHUT_WR)
        while socket.socket.recv(connection.sock, 4096):
            pass
    else:
        connection = early if step == "/early" else connection
        connection.request("GET", step)
        connection.getresponse().read()
"""


class Learning(AdvisedTest):
    def setUp(self):
        super().setUp()
        shutil.copy(testbed.AUTHORITY, self.workspace / "own.pem")
        testbed.write(self.workspace / "pin.pem", testbed.call("openssl", "pkey", "-pubout", "-in", testbed.KEY))

    def assert_passed_for_review(self, why, *job):
        """The last run's log gives one rule, under which the job works. Returns that rule."""
        policy = self.suggested()
        (rule,) = self.rules(policy)
        self.assertRegex(rule, f'name: "unreviewed: .*# .*REVIEW: .*{why}')
        self.assertIn("unreviewed", self.warnings(policy))
        self.succeed(policy, *job)
        return rule

    def test_a_clone_and_an_install_allow_no_push_and_no_publish(self):
        registries.lay_out()
        repositories.make("acme/app", {"package.json": '{"name": "app", "version": "1.0.0"}'})
        first = repositories.head("acme/app")
        npm = "npm --registry https://registry.test --//registry.test/:_authToken=mine"
        job = "sh", "-ec", f"""git clone --quiet https://code.test/acme/app.git; cd app
            {npm} install @acme/widget >&2; node -e 'require("@acme/widget")'"""
        self.assertEqual(self.succeed(self.learning, *job), "widget from npm\n")
        self.assertEqual(self.records(action="pass"), [])
        learnt = self.suggested(*self.learning)
        self.assertEqual(self.warnings(learnt), set(), self.rules(learnt))
        shutil.rmtree(self.workspace / "app")
        self.assertEqual(self.succeed(learnt, *job), "widget from npm\n")
        self.assertEqual(self.records(verdict="deny"), [])

        push, publish = ("sh", "-ec", f"{COMMIT}; git -C app push"), ("sh", "-ec", f"cd app; {npm} publish")
        web.take_requests()
        self.assertIn("403", self.refuse(learnt, *push))
        self.assertIn("E403", self.refuse(learnt, *publish))
        self.assertEqual(repositories.head("acme/app"), first)
        self.assertNotIn("PUT", [request["method"] for request in web.take_requests()])
        self.succeed(self.learning, "sh", "-ec", f"{push[2]}; {publish[2]}")
        self.assertNotEqual(repositories.head("acme/app"), first)
        self.assertIn("PUT", [request["method"] for request in web.take_requests()])

    def test_reads_requests_on_any_port(self):
        sites = f"http://code.test:{unlisted.PLAIN}", f"https://code.test:{unlisted.SECURE}"
        job = *CURL, *(f"{site}/seen" for site in sites)
        self.succeed(self.learning, *job)
        learnt = self.suggested()
        self.assertEqual(self.warnings(learnt), set())
        self.assertEqual(self.succeed(learnt, *job), "GET /seen\n" * 2)
        # The records of a rule's own requests give their protocols too.
        self.succeed(self.suggested(), *job)
        for site in sites:
            self.assertIn("403", self.refuse(learnt, *CURL, "-X", "DELETE", f"{site}/seen"))

    def test_a_slow_client_is_still_inspected(self):
        script = (f"exec 3<>/dev/tcp/code.test/{unlisted.PLAIN}; sleep 0.3;"
                  " printf 'GET /late HTTP/1.0\\r\\n\\r\\n' >&3; tail -n 1 <&3")
        self.assertEqual(self.succeed(self.learning, "bash", "-c", script), "GET /late\n")
        self.assertTrue(self.records(verdict="would-deny", path="/late"))

    def test_a_push_with_nothing_to_send_is_learnt_as_no_more(self):
        repositories.make("acme/app", {"README": "app"})
        job = "sh", "-ec", "git clone --quiet https://code.test/acme/app.git; git -C app push"
        self.succeed(self.learning, *job)
        learnt = self.suggested()
        shutil.rmtree(self.workspace / "app")
        self.succeed(learnt, *job)
        self.refuse(learnt, "sh", "-ec", f"{COMMIT}; git -C app push")
        self.assertEqual(self.denied_requests(), [("POST", "/acme/app.git/git-receive-pack")])

    def test_passes_a_host_once_its_client_has_refused_the_ca(self):
        repositories.make("acme/app", {"README": "app"})
        node = "https.get('https://code.test', {ca: fs.readFileSync('own.pem')}, reply => reply.resume())"
        for client in (f"{FETCH} --cacert own.pem https://code.test/",
                       f"{FETCH} --pinnedpubkey pin.pem https://code.test/",
                       "GIT_SSL_CAINFO=own.pem GIT_SSL_CAPATH=/none git ls-remote https://code.test/acme/app.git",
                       f'node -e "{node}"'):
            with self.subTest(client):
                self.succeed(self.learning, "sh", "-ec", f"""{FETCH} https://code.test/before
                    if {client}; then exit 1; fi
                    {client}
                    {FETCH} https://public.test/hello.txt""")
                self.assertEqual({record["host"] for record in self.records(action="pass")}, {"code.test"})
                self.assertTrue(self.records(host="public.test", path="/hello.txt"))

    def test_a_client_that_refuses_the_ca_and_gives_up_gets_a_rule_that_works(self):
        for check in "--cacert own.pem", "--pinnedpubkey pin.pem":
            with self.subTest(check):
                job = *CURL, *check.split(), "https://public.test/hello.txt"
                output = self.refuse(self.learning, *job)
                self.assert_passed_for_review("its client (refused|hung up)", *job)
                self.assertEqual(self.succeed(self.pasted(self.with_rules(), output), *job), GREETING)

    def test_a_spare_connection_is_no_refusal(self):
        for steps in ("/a", "spare", "/b"), ("early", "spare", "/early", "/b"):
            with self.subTest(steps):
                self.succeed(self.learning, "/usr/bin/python3", "-c", SPARE, *steps)
                self.assertTrue(self.records(path="/b"))
                self.assertEqual(self.warnings(self.suggested()), set())

    def test_never_passes_a_host_whose_requests_the_policy_judges(self):
        client = f"{FETCH} --cacert own.pem https://code.test/"
        for spec in ("deny: [{hosts: [code.test], http: [{methods: [DELETE]}]}]",
                     "egress: [{hosts: [code.test], http: [{paths: [/known]}]}]"):
            with self.subTest(spec):
                policy = self.saved(f"{HEAD}  mode: learn\n  {spec}\n")
                self.succeed(policy, "sh", "-c", f"! {client} && ! {client} && {FETCH} https://code.test/")
                self.assertEqual(self.records(action="pass"), [])
                self.assertNotIn("unreviewed", self.warnings(self.suggested(*policy)))

    def test_a_client_certificate_works_at_the_first_try(self):
        for file in testbed.CERTIFICATE, testbed.KEY:
            shutil.copyfile(file, self.workspace / f"client{file.suffix}")
        for port in unlisted.MUTUAL, unlisted.MUTUAL_TLS12:
            with self.subTest(port):
                job = *CURL, "--cert", "client.pem", "--key", "client.key", f"https://code.test:{port}/"
                self.assertEqual(self.succeed(self.learning, *job), "CN=origin\n")
                self.assert_passed_for_review("client certificate", *job)

    def test_an_origin_that_postern_cannot_verify_is_left_to_its_client(self):
        url = "https://unlisted.code.test/"
        self.assertIn("(60)", self.refuse(self.learning, *CURL, url))
        self.assertEqual(self.succeed(self.learning, *CURL, "--insecure", url), "GET /\n")
        self.assert_passed_for_review("does not verify", *CURL, "--insecure", url)

    def test_other_protocols_work_at_the_first_try(self):
        for host, port, way, why in (("code.test", unlisted.ECHO, "plain", "none was inspected"),
                                     ("code.test", unlisted.BANNER, "plain", "none was inspected"),
                                     ("code.test", unlisted.TLS_ECHO, "tls", "neither side announced HTTP"),
                                     ("db.test", 443, "mqtt", "does not speak HTTP")):
            with self.subTest(port=port, way=way):
                job = "/usr/bin/python3", "-c", TALK, host, port, way
                self.succeed(self.learning, *job)
                self.assertEqual("protocol: tcp" in self.assert_passed_for_review(why, *job), way == "plain")

    def test_tls_with_no_server_name_is_relayed_off_port_443(self):
        client = "openssl s_client -noservername -connect code.test:{} </dev/null"
        self.succeed(self.learning, "sh", "-c", f"{client.format(unlisted.SECURE)} && ! {client.format(443)}")
        self.assertTrue(self.records(verdict="would-deny", action="relay", port=unlisted.SECURE))
        self.assertTrue(self.records(reason="sni-missing", port=443))

    def test_an_unannounced_protocol_on_port_443_works_at_the_second_try(self):
        job = "/usr/bin/python3", "-c", TALK, "db.test", 443, "tls"
        self.succeed(self.learning, "sh", "-c", '! "$@" && "$@"', "sh", *job)
        self.assert_passed_for_review("does not speak HTTP", *job)
