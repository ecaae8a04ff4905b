"""Two real agents, and sandboxes that make flows of every kind. It needs the namespaces that figures_test.py makes."""

import json
import socket
from contextlib import contextmanager

import testbed
from fronts import Agent, Sandbox, finish, start
from standins import server

API = testbed.ADDRESSES["api.test"]
POLICY = {
    "credentials": [{"name": "model", "secret": "key"}, {"name": "repo", "secret": "key"}],
    "egress": [
        {"name": "keyed", "hosts": ["api.test"], "ports": [443, 8443], "http": [{"paths": ["/keyed"]}],
         "inject": [{"credential": "model", "header": "x-api-key"}]},
        {"name": "both", "hosts": ["api.test"], "http": [{"paths": ["/both"]}],
         "inject": [{"credential": "model", "header": "x-api-key"}, {"credential": "repo", "header": "x-token"}]},
        {"name": "open", "hosts": ["api.test"], "ports": [443, 8443], "http": [{"paths": ["/open/*"]}]},
        {"name": "passed", "hosts": ["gone.test", "login.test"]},
        {"name": "relayed", "hosts": ["login.test"], "ports": [7000], "protocol": "tcp"},
        {"name": "direct", "cidrs": [API], "ports": [8443]},
    ],
    "ingress": [{"ports": [8888, 8889]}],
}
WORK = f"""
usual https://api.test/open/[1-40]
usual https://api.test/keyed https://api.test/keyed -d a
git https://api.test/both
for size in 3000 5000 4000; do head -c $size /dev/zero | node https://api.test/open/upload --data-binary @-; done
node https://api.test:8443/keyed https://api.test:8443/open/1
usual https://api.test/secret/[1-3] https://api.test:8443/secret
git --path-as-is https://api.test/open/../secret
usual https://api.test/open/broken
usual https://gone.test/[1-2] https://login.test https://nowhere.test https://api.test:9 http://{API}:9
usual --insecure https://{API}:8443/
CURL_CA_BUNDLE={testbed.AUTHORITY} git https://api.test/
bash -c 'echo >/dev/udp/{API}/9'
bash -c 'cat </dev/tcp/login.test/7000'
"""
SERVE = """
import socket
listeners = [socket.create_server(("", port)) for port in (8888, 8889)]
print(flush=True)
for listener in listeners:
    with listener.accept()[0] as caller:
        caller.sendall(b"answer")
        caller.recv(1)
"""


class Api(server.Api):
    def __init__(self, port):
        self.port = port
        super().__init__()

    def server_bind(self):
        self.server_address = (API, self.port)
        super().server_bind()

    def answer(self, request):
        if request.path == "/open/broken":
            raise ConnectionAbortedError
        return super().answer(request)


class Box(Sandbox):
    def __init__(self, agent, name, spec=POLICY):
        super().__init__(agent)
        self.name = name
        text = json.dumps({"apiVersion": "postern.dev/v1alpha1", "kind": "EgressPolicy", "metadata": {"name": "work"}, "spec": spec})
        added = finish(self.start_adding(text, {"key": "the-real-key-0123456789"}, ["--name", name]))
        assert added.returncode == 0, added.stderr

    def start(self, *command):
        return start("sh", "-c", f'echo 0 >{self.cgroup}/cgroup.procs; exec setpriv --reuid 65534 --regid 65534 --clear-groups "$@"',
                     "sh", "env", f"PATH={TOOLS}:/usr/bin", f"CURL_HOME={TOOLS}",
                     f"CURL_CA_BUNDLE={self.agent.state}/trust/{self.name}/ca-bundle.pem", *command)

    def run(self, script):
        finish(self.start("sh", "-c", script))

    def take_calls(self):
        process = self.start("python3", "-c", SERVE)
        process.stdout.readline()
        for port in 8888, 8889:
            with socket.create_connection((API, port)) as caller:
                assert caller.recv(6) == b"answer"
        finish(process)

    @contextmanager
    def open_stream(self):
        """To a port where nothing listened before."""
        with socket.create_server((testbed.ADDRESSES["login.test"], 7000)) as listener:
            listener.settimeout(testbed.DEADLINE)
            process = self.start("bash", "-c", "exec 3<>/dev/tcp/login.test/7000; head -c 5000 /dev/zero >&3; cat <&3")
            with listener.accept()[0] as stream:
                stream.recv(5000, socket.MSG_WAITALL)
                yield
        finish(process)


TOOLS = testbed.TOP / "tools"


def start_nodes(add_cleanup):
    """Both nodes have a sandbox named web."""
    TOOLS.mkdir()
    (TOOLS / ".curlrc").write_text("silent\nhttp1.1\n")
    for name in "usual", "git", "node":
        (TOOLS / name).symlink_to("/usr/bin/curl")
    for port in 443, 8443:
        add_cleanup(Api(port).stop)
    # A small log gives west's sandboxes a small budget, past which their flows are summed into counted records.
    agents = [Agent(nodeName="east"), Agent(nodeName="west", auditMaxMiB=1, auditKeep=1)]
    for agent in agents:
        add_cleanup(agent.destroy)
    east, west = agents
    boxes = [Box(east, "web"), Box(west, "web"), Box(east, "learner", {"mode": "learn"}), Box(west, "idle")]
    boxes[0].run(WORK)
    boxes[0].take_calls()
    boxes[1].run("git https://api.test/keyed https://api.test/open/[1-300] https://api.test/keyed?[1-3] https://api.test/secret "
                 "https://nowhere.test")
    boxes[2].run("node https://api.test/a https://api.test:8443/b https://gone.test")
    return agents, boxes
