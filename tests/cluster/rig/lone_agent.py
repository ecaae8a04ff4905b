"""A node agent on this machine, with the chart's settings and role. The test plays its kubelet, and no pod runs."""

import json
import signal
import subprocess
import sys
import urllib.error
import urllib.parse
from contextlib import contextmanager
from pathlib import Path

import yaml

from . import cluster
from .pods import policy
from .workshop import BUILD, CHART, PATIENCE, ROOT, free_ports, run, until

sys.path.append(str(ROOT / "tests/support"))
from isolated_suite import own_cgroup  # noqa: E402

NODE = "lone"
# The agent reads a pod's policy after its spec, and refuses this one, so nothing is attached.
INVALID_POLICY = policy("invalid", egress=[{"hosts": ["not a host"]}])


def chart_objects(values, *flags):
    return [each for each in yaml.safe_load_all(cluster.current.plane.helm(
        "template", "postern", CHART, "--values=-", *flags, text=json.dumps(values)).stdout) if each]


def field(number, content):
    """One of protobuf's fields with a length, which must be below 16 KiB."""
    size = len(content)
    return bytes([number << 3 | 2, *([size] if size < 128 else [size & 127 | 128, size >> 7])]) + content


class LoneAgent:
    def __init__(self, cgroup, objects, account):
        self.plane, shop = cluster.current.plane, cluster.current.shop
        self.pods, self.port = cgroup / "kubepods", free_ports("probes")["probes"]
        self.folder = shop.folder / f"lone-{self.port}"
        self.kubelet = self.folder / "kubelet"
        (self.kubelet / "plugins_registry").mkdir(parents=True)
        self.pods.mkdir()
        (self.folder / "ca.crt").write_text((shop.folder / "cluster-ca.pem").read_text())
        (self.folder / "token").write_text(self.plane.kubectl("-n", "postern", "create", "token", account).stdout)
        settings = json.loads(next(each for each in objects if each["kind"] == "ConfigMap")["data"]["agent.yaml"])
        del settings["kubernetes"]["daemonSet"]
        settings.update(nodeName=NODE, stateDirectory="state", pinDirectory="state/bpf", audit="audit.jsonl",
                        workerCgroup=str(cgroup / "workers"))
        settings["kubernetes"].setdefault("clusterDns", ["127.0.0.1"])
        # By name, which the confined watch process has to resolve.
        settings["kubernetes"].setdefault("apiServer", self.plane.url.replace("127.0.0.1", "localhost"))
        settings["kubernetes"].update(
            kubeletDirectory=str(self.kubelet), cgroupRoot=str(self.pods), listen=f"127.0.0.1:{self.port}",
            serviceAccountDirectory=".", clusterDomain="c.test")
        self.settings = self.folder / "agent.yaml"
        self.settings.write_text(json.dumps(settings))
        self.log = shop.folder / f"lone-{self.port}.log"
        self.cgroup = cgroup / "agent"
        self.cgroup.mkdir()
        # It keeps the node's mount namespace. Each agent has its own, and shares this folder's mounts as in the chart.
        self.node = self.spawn("unshare", "--mount", "sh", "-ec", 'mount --bind --make-shared "$0" "$0"; echo; exec sleep inf',
                               self.folder, stdout=subprocess.PIPE)
        assert self.node.stdout.readline(), "cannot make the node's mount namespace"
        self.enter_node = ["nsenter", "--mount", "--target", str(self.node.pid)]

    def spawn(self, *command, **options):
        return subprocess.Popen(command, env={"PATH": "/usr/bin:/bin"}, **options,
                                preexec_fn=lambda: (self.cgroup / "cgroup.procs").write_text("0"))

    def start(self):
        starts = self.log.read_text().count("serving at") if self.log.exists() else 0
        with self.log.open("a") as log:
            self.process = self.spawn(*self.enter_node, "unshare", "--mount", "--propagation=unchanged",
                                      BUILD / "bin/postern", "agent", "--settings", self.settings, stdout=log, stderr=log)
        until("the agent", lambda: self.probe("/healthz") == "ok\n" and self.log.read_text().count("serving at") > starts, 0.1)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def on_node(self, *command, **options):
        return run(*self.enter_node, *command, **options)

    def postern(self, verb, **options):
        return json.loads(self.on_node(BUILD / "bin/postern", verb, "--json", "--settings", self.settings, **options).stdout)

    def probe(self, path):
        if self.process.poll() is not None:
            raise RuntimeError(f"the agent has ended:\n{self.log.read_text()}")
        try:
            return self.plane.opener.open(f"http://127.0.0.1:{self.port}{path}", timeout=PATIENCE).read().decode()
        except urllib.error.HTTPError as error:
            return error.read().decode()

    def front(self, name):
        """The folder in /proc of the agent's live child of this name, or None."""
        pid = self.process.pid
        children = [Path("/proc", each) for each in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
        return next((each for each in children if (each / "cmdline").read_text() == f"postern-{name}\0"), None)

    def status(self):
        return self.postern("status")

    def ranges(self):
        """Those that it has learnt and keeps for its successor."""
        state = Path(f"/proc/{self.process.pid}/root{self.folder}/state")
        return [each for file in state.glob("*/cluster/ranges.json") for each in json.loads(file.read_text())]

    def volume(self, uid):
        return self.kubelet / f"pods/{uid}/volumes/kubernetes.io~csi/postern/mount"

    def refusal(self, metadata):
        """Publishes the volume of the pod. Empty if the pod has passed the checks."""
        text = self.publish(metadata, "invalid")
        return "" if "EgressPolicy is not valid" in text else text

    def publish(self, metadata, policy_name, **attributes):
        uid = metadata["uid"]
        (self.pods / f"pod{uid}").mkdir(exist_ok=True)
        context = {"policy": policy_name, **attributes, "csi.storage.k8s.io/ephemeral": "true",
                   **{f"csi.storage.k8s.io/pod.{name}": metadata[name] for name in ("namespace", "name", "uid")}}
        read_only = b"\x30\x01"
        message = field(4, bytes(self.volume(uid))) + read_only
        message += b"".join(field(8, field(1, key.encode()) + field(2, text.encode())) for key, text in context.items())
        return self.call("NodePublishVolume", message)

    def unpublish(self, target):
        return self.call("NodeUnpublishVolume", field(2, bytes(target)))

    def call(self, method, message):
        head = subprocess.run(
            ["curl", "-sS", "--noproxy", "*", "--http2-prior-knowledge", "--dump-header", "-", "--data-binary", "@-",
             "--unix-socket", self.kubelet / "plugins/postern.dev/csi.sock", "-H", "content-type: application/grpc",
             "-H", "te: trailers", f"http://localhost/csi.v1.Node/{method}"],
            input=len(message).to_bytes(5, "big") + message, capture_output=True, timeout=PATIENCE)
        return urllib.parse.unquote((head.stdout + head.stderr).decode())


@contextmanager
def lone_agent(objects, account="postern"):
    on_term = signal.getsignal(signal.SIGTERM)
    with own_cgroup("lone-agent") as cgroup:
        signal.signal(signal.SIGTERM, on_term)
        agent = LoneAgent(cgroup, objects, account)
        agent.start()
        yield agent
    agent.process.wait()
    agent.node.communicate()
