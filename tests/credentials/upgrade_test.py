"""Today's agent takes over from a real build of the last release, whose workers are still running."""

import contextlib
import json
import signal
import socket
import struct
import threading
import unittest
from pathlib import Path
from unittest import mock

from fronts import CLIENT, GATEWAY, Case, finish, policy, secret_flags, start
from standins import server
from testbed import AUTHORITY, DEADLINE, call, new_folder, places, wait_for, write

FIRST, SECOND = "first-value-0123456789", "second-value-0123456789"
INJECTING = {"name": "api", "hosts": ["api.test"], "inject": [{"credential": "key", "header": "x-api-key"}]}
KEEPING = {**INJECTING, "keep": {"query": ["key"]}}


def static(*rules, **credential):
    return policy({"secret": "key", **credential}, egress=list(rules))


class StreamHandler(server.Handler):
    def do_GET(self):
        if not self.path.startswith("/stream"):
            return self.serve()
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.wfile.write(b"6\r\nbegun\n\r\n")
        self.server.ending.wait(DEADLINE)
        last = self.server.last_words.encode()
        self.wfile.write(b"%x\r\n%s\r\n0\r\n\r\n" % (len(last), last))


class Upgrade(Case):
    def setUp(self):
        if not places.release:
            raise unittest.SkipTest("it builds the last release from git's history, which this checkout lacks")
        super().setUp()
        self.api.RequestHandlerClass, self.api.ending = StreamHandler, threading.Event()
        self.api.last_words = "ended"
        self.addCleanup(self.api.ending.set)
        self.signing_key = new_folder() / "signing.pem"
        call("openssl", "genpkey", "-algorithm", "ed25519", "-out", self.signing_key)
        self.release = mock.patch.object(places, "postern", Path(places.release) / "postern")
        self.release.start()
        self.addCleanup(self.release.stop)
        self.agent = self.start_agent(signingKey=str(self.signing_key))

    def upgrade(self):
        self.agent.stop(signal.SIGTERM)
        self.release.stop()
        self.agent.start()

    def in_sandbox(self, sandbox, script):
        trust = self.agent.state / "trust" / sandbox.name / "ca.pem"
        bundle = write(trust.read_text() + AUTHORITY.read_text())
        bundle.chmod(0o644)
        process = start("sh", "-c", f'echo 0 >{sandbox.cgroup}/cgroup.procs; exec setpriv --reuid 65534 --regid 65534 '
                        f'--clear-groups env CURL_CA_BUNDLE={bundle} sh -c "$0"', script)
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def open_stream(self, sandbox, path="/stream"):
        stream = self.in_sandbox(sandbox, f"exec curl -sSN https://api.test{path}")
        self.assertEqual(stream.stdout.readline(), "begun\n")
        return stream

    def assert_finishes(self, stream, text="ended"):
        self.api.ending.set()
        self.assertEqual((stream.stdout.read(), stream.stderr.read(), stream.wait(DEADLINE)), (text, "", 0))

    def assert_is_cut(self, stream):
        self.assertNotEqual(stream.wait(DEADLINE), 0)

    def assert_has_todays_worker(self, sandbox):
        program = Path(f"/proc/{sandbox.status()['workerPid']}/exe").resolve()
        self.assertEqual(program.parent, places.postern.parent)

    def update(self, sandbox, text, *flags):
        result = sandbox.update("--policy", write(text), *flags)
        self.assertEqual(result.returncode, 0, result.stderr)

    def test_on_a_node_with_local_addresses(self):
        sandbox = self.agent.add(static(INJECTING), {"key": FIRST})
        stream = self.open_stream(sandbox)
        self.agent.settings["localAddresses"] = ["34.118.224.0/20"]
        self.upgrade()
        self.assertEqual((sandbox.get(), sandbox.status()["problems"]), ("200", []))
        self.assert_finishes(stream)

    def test_under_a_stream_and_with_a_minted_key(self):
        sandbox = self.agent.add(policy({"litellm": GATEWAY}))
        before, [key] = sandbox.status(), self.gateway.alive()
        stream, done = self.open_stream(sandbox), new_folder() / "done"
        requests = self.in_sandbox(sandbox, f"until [ -e {done} ]; do curl -fsS -o /dev/null https://api.test || exit; done")
        wait_for("a request", lambda: self.api.requests)
        self.upgrade()
        sent = len(self.api.requests)
        wait_for("more requests", lambda: len(self.api.requests) > sent + 2 or requests.poll() is not None)
        done.touch()
        self.assertEqual((requests.stderr.read(), requests.wait()), ("", 0))

        after = sandbox.status()
        self.assertEqual(after["drainingPid"], before["workerPid"])
        self.assert_has_todays_worker(sandbox)
        for field in "policyDigest", "leases", "environment":
            self.assertEqual(after[field], before[field])
        self.assertEqual(after["problems"], [])
        self.assertEqual(self.agent.cli("sandbox", "replace-worker", "--all").returncode, 0)
        self.assert_finishes(stream)
        wait_for("the old worker to leave", lambda: "drainingPid" not in sandbox.status())
        self.assertEqual({request.headers["x-api-key"] for request in self.api.requests}, {key})
        self.assertEqual(self.gateway.alive(), [key])

        sandbox.remove()
        self.agent.await_empty_journal()
        self.agent.stop(signal.SIGTERM)
        self.assertEqual((list(self.gateway.keys), self.gateway.alive()), ([key], []))
        self.assertEqual([record["status"] for record in self.agent.records("inspect") if "path" in record],
                         [200] * (len(self.api.requests) + 1))
        run_record = max(Path(f"{self.agent.audit}.runs").iterdir())
        verified = json.loads(call(places.postern, "audit", "verify", "--strict", "--json", "--key", self.signing_key,
                                   "--run-record", run_record, self.agent.audit))
        self.assertEqual((verified["intact"], verified["chains"]), (True, 1))

    def test_a_key_that_was_minted_through_a_proxy_that_resolves_is_revoked_through_it(self):
        proxy = self.serve(server.ConnectProxy)
        self.agent.stop(signal.SIGTERM)
        self.agent.settings["proxy"] = {"url": "http://proxy.test:3128", "login": f"file:{write(proxy.LOGIN)}"}
        self.agent.start()
        hidden = {"url": "https://hidden.test/token", "revocationUrl": "https://hidden.test/revoke"}
        sandbox = self.agent.add(policy({"oauth2": {**CLIENT, **hidden}}))
        self.agent.stop()
        sandbox.cgroup.rmdir()
        self.assertEqual(len(self.login.alive()), 1)
        self.agent.settings["proxy"]["resolves"] = True
        self.upgrade()
        wait_for("the revocation", lambda: not self.login.alive())

    def test_a_key_is_revoked_if_its_issuer_goes_with_the_upgrade(self):
        self.agent.stop(signal.SIGTERM)
        admin_file = write(self.gateway.admin_key)
        self.agent.settings["issuers"] = [{"name": "models", "namespaces": ["*"], "litellm": {
            "url": GATEWAY["url"], "allowAddresses": ["10.2.0.0/16"], "adminSecretFile": str(admin_file)}}]
        self.agent.start()
        self.assertEqual(self.agent.add(policy({"issuer": "models"}), {}).get(), "200")
        self.gateway.admin_key = "sk-admin-rotated"
        admin_file.write_text(self.gateway.admin_key)
        del self.agent.settings["issuers"]
        self.upgrade()
        self.agent.await_record("revoke")
        self.assertEqual(self.gateway.alive(), [])

    def test_a_worker_too_old_for_an_update_loses_only_what_that_takes(self):
        sandbox = self.agent.add(static(INJECTING), {"key": FIRST})
        kept, taken, last = (self.open_stream(sandbox, f"/stream/{name}") for name in ("kept", "taken", "last"))
        self.upgrade()
        self.update(sandbox, static(KEEPING))
        finish(self.in_sandbox(sandbox, "curl -sS 'https://api.test/kv?key=user42'"))
        self.assertEqual(self.api.requests[-1].query, "key=user42")

        self.agent.stop()
        self.agent.start()
        self.assertEqual([stream.poll() for stream in (kept, taken, last)], [None] * 3)
        narrower = {**KEEPING, "http": [{"paths": ["/stream/kept", "/stream/last"]}]}
        self.update(sandbox, static(narrower), *secret_flags({"key": SECOND}))
        self.assert_is_cut(taken)
        # The old worker has had the rotation too.
        self.api.last_words = SECOND
        self.assert_finishes(kept, "*" * len(SECOND))
        self.assertEqual([record["path"] for record in self.agent.records("inspect")
                          if record["reason"] == "policy-changed"], ["/stream/taken"])

    def test_an_old_worker_sends_no_request_under_a_rule_that_it_cannot_read(self):
        guarded = {**INJECTING, "llm": {}}
        sandbox = self.agent.add(static(guarded), {"key": FIRST})
        # The worker holds a model call back until it has the whole body.
        script = ("exec curl -sSv --http1.1 -X POST -T - -H 'Content-Type: application/json' -H 'X-Token: page2' "
                  "-H 'Expect: 100-continue' https://api.test/v1/messages")
        before, after = calls = [self.in_sandbox(sandbox, script) for _ in range(2)]
        for held in calls:
            self.assertTrue(any("100 Continue" in line for line in held.stderr))
        self.upgrade()
        body = '{"model": "small", "messages": []}'
        self.assertEqual(finish(before, body).stdout, '{"ok": true}')
        self.update(sandbox, static({**guarded, "keep": {"headers": ["x-token"]}}))
        self.assertIn("credential-unavailable", finish(after, body).stdout)
        self.assertEqual(len(self.api.requests), 1)

    def test_an_old_worker_does_not_mask_what_it_was_told_not_to(self):
        sandbox = self.agent.add(static(INJECTING), {"key": FIRST})
        stream = self.open_stream(sandbox)
        self.upgrade()
        self.update(sandbox, static(INJECTING, mask=False), *secret_flags({"key": "prod"}))
        self.api.last_words = "product"
        self.assert_finishes(stream, "product")

    def test_the_end_of_the_sandbox_reaches_an_old_worker(self):
        sandbox = self.agent.add(static(INJECTING), {"key": FIRST})
        stream = self.open_stream(sandbox)
        self.agent.settings["proxy"] = {"url": "http://proxy.test:3128", "except": ".test", "resolves": True}
        self.upgrade()
        self.assertIsNone(stream.poll())
        sandbox.remove()
        self.assert_is_cut(stream)
        self.assertEqual(self.agent.await_record("inspect")["reason"], "sandbox-ended")

    def upgrade_with_two_workers(self):
        """Returns the sandbox, a stream of the worker that was draining, and one of the worker that served."""
        sandbox = self.agent.add(static(INJECTING), {"key": FIRST})
        first = self.open_stream(sandbox)
        self.assertEqual(self.agent.cli("sandbox", "replace-worker", sandbox.name).returncode, 0)
        second = self.open_stream(sandbox)
        self.upgrade()
        self.assertEqual(sandbox.update(*secret_flags({"key": SECOND})).returncode, 0)
        self.assertEqual((sandbox.get(), self.api.last_key(), first.poll()), ("200", SECOND, None))
        self.assertIn("another version", "".join(sandbox.status()["problems"]))
        return sandbox, first, second

    def test_the_second_of_two_old_workers_is_replaced_once_the_first_has_gone(self):
        sandbox, first, second = self.upgrade_with_two_workers()
        first.kill()
        wait_for("the replacement", lambda: not sandbox.status()["problems"])
        self.assert_has_todays_worker(sandbox)
        self.assert_finishes(second)

    def test_the_second_of_two_old_workers_is_replaced_by_an_update_that_it_cannot_read(self):
        sandbox, first, second = self.upgrade_with_two_workers()
        self.update(sandbox, static(KEEPING))
        self.assert_has_todays_worker(sandbox)
        self.assert_is_cut(first)
        self.assert_finishes(second)

    def test_a_restriction_that_an_old_worker_does_not_know_cuts_its_streams(self):
        sandbox = self.agent.add(static(INJECTING), {"key": FIRST})
        stream = self.open_stream(sandbox)
        [control] = self.agent.state.glob("private/sandboxes/*/lane0.sock")
        threading.Thread(target=add_unknown_field, args=intercept(control), daemon=True).start()
        self.upgrade()
        self.update(sandbox, static({**INJECTING, "name": "renamed"}))
        self.assertIsNone(stream.poll())
        self.update(sandbox, static({**INJECTING, "name": "restricted"}))
        self.assert_is_cut(stream)
        self.assertEqual(self.agent.await_record("inspect")["reason"], "policy-changed")
        self.assertEqual((sandbox.get(), sandbox.status().get("drainingPid")), ("200", None))

    def test_what_today_would_be_refused_is_adopted_reported_and_can_be_revoked(self):
        open_rule = {**INJECTING, "name": "open", "http": [{"methods": ["GET", "POST"]}]}
        guarded = {**INJECTING, "http": [{"methods": ["POST"], "paths": ["/v1/messages"]}], "llm": {}}
        inputs = [(static(INJECTING), "prod"), (static(open_rule, guarded), FIRST)]
        sandboxes = [self.agent.add(text, {"key": value}) for text, value in inputs]
        self.upgrade()
        for sandbox, (text, value) in zip(sandboxes, inputs):
            self.assertNotEqual(self.agent.try_add(text, {"key": value})[1].returncode, 0)
            self.assert_has_todays_worker(sandbox)
            self.assertEqual((sandbox.get(), self.api.last_key()), ("200", value))
            self.assertIn("would refuse", "".join(sandbox.status()["problems"]))
            self.assertEqual(sandbox.update("--limit", "connections=64").returncode, 0)
            self.assertEqual(sandbox.update(*secret_flags({"key": SECOND})).returncode, 0)
            self.assertEqual((sandbox.get(), self.api.last_key()), ("200", SECOND))
            call("curl", "-fsS", "--unix-socket", self.agent.state / "agent.sock", "-X", "PATCH",
                 f"http://agent/v1/sandboxes/{sandbox.name}", "-d", '{"secrets": {"key": ""}}')
            self.assertEqual(sandbox.get(), "503")
            self.update(sandbox, static(INJECTING), *secret_flags({"key": FIRST}))
            self.assertEqual((sandbox.get(), sandbox.status()["problems"]), ("200", []))


def intercept(control):
    """Takes the place of a worker's control socket. Returns the new listener, and where the worker now is."""
    moved = control.rename(control.with_name("moved.sock"))
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(control))
    listener.listen()
    return listener, moved


def add_unknown_field(listener, control):
    """Passes an agent's messages on, as a later one would send them: the rule "restricted" has a new field."""
    with listener, listener.accept()[0] as agent, socket.socket(socket.AF_UNIX) as worker:
        worker.connect(str(control))

        def pass_replies():
            with contextlib.suppress(OSError):
                while data := worker.recv(4096):
                    agent.sendall(data)

        threading.Thread(target=pass_replies, daemon=True).start()
        with agent.makefile("rb") as messages, contextlib.suppress(OSError):
            while header := messages.read(8):
                version, kind, size = struct.unpack("HHI", header)
                body = messages.read(size).replace(b'"name":"restricted"', b'"name":"restricted","newLimit":1')
                worker.sendall(struct.pack("HHI", version, kind, len(body)) + body)
