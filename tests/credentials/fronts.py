"""postern's two fronts, `run` and the agent, and a test case that has fresh stand-ins."""

import json
import os
import shutil
import signal
import subprocess
import unittest
from pathlib import Path

from standins import github, litellm, oauth2, server
from testbed import DEADLINE, NETWORK_FLAGS, call, new_folder, places, serial, wait_for, write

GATEWAY = {"url": "https://gateway.corp.example", "allowAddresses": ["10.2.0.0/16"], "adminSecret": "gateway-admin"}
APP = {"appId": 12, "keySecret": "app-key", "repositories": ["acme/app"], "permissions": {"contents": "read"}}
CLIENT = {"url": "https://login.test/token", "revocationUrl": "https://login.test/revoke",
          "clientId": oauth2.CLIENT, "clientSecret": "client"}
FETCH = "curl -sS -w '\n%{http_code}'"
CURL = f"{FETCH} https://api.test"
RUN_JOURNAL = Path("/run/postern-leases")


def policy(*credentials, egress=None):
    """Unless `egress` says otherwise, the first credential goes to api.test, as x-api-key."""
    named = [{"name": f"key{place or ''}", **credential} for place, credential in enumerate(credentials)]
    egress = egress or [{"hosts": ["api.test"], "inject": [{"credential": "key", "header": "x-api-key"}]}]
    return json.dumps({"apiVersion": "postern.dev/v1alpha1", "kind": "EgressPolicy", "metadata": {"name": "test"},
                       "spec": {"credentials": named, "egress": egress}})


def root_keys():
    return {"gateway-admin": litellm.ADMIN_KEY, "app-key": github.app_key(), "client": oauth2.CLIENT_SECRET,
            "subject": oauth2.SUBJECT_TOKEN}


def secret_flags(secrets):
    files = {name: value if isinstance(value, Path) else write(value) for name, value in secrets.items()}
    for name in secrets:
        if files[name] is not secrets[name]:
            files[name].chmod(0o600)
    return [word for name, file in files.items() for word in ("--secret", f"{name}=file:{file}")]


def start(*command, **options):
    return subprocess.Popen([str(word) for word in command], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                            stderr=subprocess.PIPE, text=True, **options)


def finish(process, text=None):
    output, errors = process.communicate(text, timeout=DEADLINE)
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)


def minters_of(process):
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    return [int(pid) for pid in children if Path(f"/proc/{pid}/comm").read_text() == "postern-minter\n"]


class Audited:
    def records(self, action=None):
        lines = self.audit.read_text().split("\n")[:-1] if self.audit.exists() else []
        return [record for record in map(json.loads, lines) if action in (None, record.get("action"))]

    def await_record(self, action, count=1):
        return wait_for(f"the record {action}", lambda: self.records(action)[count - 1:])[0]


class Run(Audited):
    def __init__(self, text, script, secrets=None, flags=(), network=NETWORK_FLAGS, workspace=None):
        self.workspace = workspace or new_folder()
        shutil.chown(self.workspace, "nobody")
        self.audit = new_folder() / "audit"
        self.process = start(places.postern, "run", "--policy", write(text), "--audit", self.audit, *network, *flags,
                             *secret_flags({**root_keys(), **(secrets or {})}), "--", "sh", "-c", script,
                             cwd=self.workspace)

    def wait(self, text=None):
        self.result = finish(self.process, text)
        return self


class Sandbox:
    def __init__(self, agent):
        self.agent, self.name = agent, f"box{next(serial)}"
        self.cgroup = places.cgroup / self.name
        self.cgroup.mkdir()

    def start_adding(self, text, secrets=None, flags=()):
        return self.agent.start_cli("sandbox", "add", "--cgroup", self.cgroup, "--policy", write(text), *flags,
                                    *secret_flags({**root_keys(), **(secrets or {})}))

    def update(self, *flags):
        return self.agent.cli("sandbox", "update", self.name, *flags)

    def remove(self):
        assert self.agent.cli("sandbox", "remove", self.name).returncode == 0

    def status(self):
        return json.loads(self.agent.cli("sandbox", "show", self.name, "--json").stdout)

    def start_request(self, url="https://api.test"):
        bundle = self.agent.state / "trust" / self.name / "ca.pem"
        return start("sh", "-c", f"echo 0 >{self.cgroup}/cgroup.procs; exec setpriv --reuid 65534 --regid 65534 "
                                 f"--clear-groups {FETCH} {url} --cacert {bundle}")

    def get(self, url="https://api.test"):
        """The status of a request."""
        return finish(self.start_request(url)).stdout[-3:]


class Agent(Audited):
    def __init__(self, **settings):
        self.state, self.audit = new_folder() / "state", new_folder() / "audit"
        self.log = self.audit.with_name("log")
        self.workers = places.cgroup / f"workers{next(serial)}"
        self.settings = settings
        self.start()

    def start(self):
        settings = write(json.dumps({"checkSeconds": 1, **self.settings}))
        command = [places.postern, "agent", "--settings", settings, "--state-dir", self.state, "--audit", self.audit,
                   "--worker-cgroup", self.workers, *NETWORK_FLAGS]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log)
        wait_for("the agent", lambda: "serving at" in self.log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()

    def stop(self, how=signal.SIGKILL, minters_too=False):
        if minters_too:
            self.process.send_signal(signal.SIGSTOP)
            os.waitid(os.P_PID, self.process.pid, os.WSTOPPED)
            for pid in minters_of(self.process):
                os.kill(pid, signal.SIGKILL)
        self.process.send_signal(how)
        self.process.wait()

    def destroy(self):
        self.stop(minters_too=self.process.poll() is None)
        if self.workers.exists():
            (self.workers / "cgroup.kill").write_text("1")

    def start_cli(self, *words):
        return start(places.postern, *words, "--state-dir", self.state)

    def cli(self, *words):
        return finish(self.start_cli(*words))

    def status(self):
        return json.loads(self.cli("status", "--json").stdout)

    def try_add(self, text, secrets=None, flags=()):
        sandbox = Sandbox(self)
        return sandbox, finish(sandbox.start_adding(text, secrets, flags))

    def add(self, text, secrets=None, flags=()):
        sandbox, result = self.try_add(text, secrets, flags)
        assert result.returncode == 0, result.stderr
        return sandbox

    def post(self, sandbox, **settings):
        """Adds a sandbox through the control socket, with settings that only Kubernetes' front gives."""
        body = {"cgroup": str(sandbox.cgroup), **settings}
        return json.loads(call("curl", "-sS", "--unix-socket", self.state / "agent.sock", "http://agent/v1/sandboxes",
                               "--data-binary", "@-", "-H", "Expect:", input=json.dumps(body)))

    def journal(self):
        return list(self.state.glob("private/leases/*"))

    def await_empty_journal(self):
        wait_for("an empty journal", lambda: not self.journal())


class Case(unittest.TestCase):
    def setUp(self):
        self.gateway, self.github = self.serve(litellm.Gateway), self.serve(github.Github)
        self.login, self.api = self.serve(oauth2.Login), self.serve(server.Api)
        self.addCleanup(shutil.rmtree, RUN_JOURNAL, ignore_errors=True)

    def serve(self, kind):
        stand_in = kind()
        self.addCleanup(stand_in.stop)
        return stand_in

    def start_agent(self, **settings):
        agent = Agent(**settings)
        self.addCleanup(agent.destroy)
        return agent

    def succeed(self, text, script=CURL, **options):
        run = Run(text, script, **options).wait()
        self.assertEqual(run.result.returncode, 0, run.result.stdout + run.result.stderr)
        return run

    def refuse(self, text, cause, **options):
        run = Run(text, "touch started", **options).wait()
        self.assertIn(cause, run.result.stderr)
        self.assertEqual(run.result.returncode, 125)
        self.assertFalse((run.workspace / "started").exists())
        return run
