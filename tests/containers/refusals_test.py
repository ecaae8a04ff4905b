"""What does not start, with the reason that the engine shows; and what the wrapper takes away."""

import json
import platform
import socket
import subprocess
from pathlib import Path

from engines import FETCH, KEY, SANDBOX, Case, load, put
from testbed import new_folder, places, write

RUNTIME = SANDBOX[:2]


class Refusals(Case):
    def test_no_policy_secret_or_agent(self):
        self.refuse("names no policy", RUNTIME)
        self.refuse("policies/other.yaml", [*RUNTIME, "--annotation", "postern.dev/policy=other"])
        self.refuse("cannot name a policy", [*RUNTIME, "--annotation", "postern.dev/policy=../policies/web"])
        secret = Path("/etc/postern/secrets/web/key")
        secret.chmod(0o644)
        self.refuse("chmod 600", SANDBOX)
        secret.unlink()
        self.refuse(f"put it in {secret}", SANDBOX)
        put(secret, KEY, 0o600)
        self.assertEqual(self.once("echo started"), "started\n")
        self.agent.stop()
        self.refuse("no agent answers", SANDBOX)

    def test_an_image_cannot_choose_its_policy(self):
        load("localhost/labelled:1", labels={"postern.dev/policy": "web"})
        self.refuse("names no policy", RUNTIME, "localhost/labelled:1")
        self.once(FETCH, SANDBOX, "localhost/labelled:1")
        for name, fields in {"plain": ', "annotations": {"postern.dev/policy": "web"}',
                             "hidden": r', "Annotations": {"\u0070ostern.dev\/policy": "web"}, "Annotations": {}'}.items():
            with self.subTest(name):
                load(f"localhost/{name}:1", manifest_fields=fields)
                # The message depends on whether the engine copies them.
                self.refuse("postern.dev/policy", RUNTIME, f"localhost/{name}:1")
        self.assertEqual(len(self.agent.records("start")), 1)

    def test_ways_out(self):
        neighbour = self.detach([])
        if not Path("/run/docker.sock").exists():
            with socket.socket(socket.AF_UNIX) as daemon:
                daemon.bind("/run/docker.sock")
            self.addCleanup(Path("/run/docker.sock").unlink)
        for flags, cause in {"--privileged --user 1000": "cannot be held", "--cap-add NET_ADMIN": "CAP_NET_ADMIN",
                             "--network host": "shares its network", "--pid host": "shares its pid",
                             "--ipc host": "shares its ipc", f"--network container:{neighbour}": "shares its network",
                             "--user 1000 --volume /run/docker.sock:/engine": "can ask daemons",
                             "--volume /etc/postern:/settings": "can read the secret key",
                             "--volume /etc/postern/secrets:/keys": "(or let the agent's acceptRisks list secret-files)",
                             "--volume /sys/fs/cgroup:/cgroups:ro": "can move itself"}.items():
            with self.subTest(flags):
                self.refuse(cause, SANDBOX + flags.split())
        self.assertEqual(self.once("echo started", [*SANDBOX, "--volume", f"{new_folder()}:/work"]), "started\n")

    def test_socket_families_under_any_profile(self):
        # No kernel has the family 13, so EAFNOSUPPORT shows that a call got through.
        script = """perl -e 'for (1, 2, 13, 2**32 + 13) { print "$_ " if syscall(%d, 0 + $_, 1, 0) >= 0 || $! == 97 }'"""
        script %= {"x86_64": 41, "aarch64": 198}[platform.machine()]
        no_inet = {"names": ["socket"], "action": "SCMP_ACT_ERRNO", "args": [{"index": 0, "op": "SCMP_CMP_EQ", "value": 2}]}
        own = write(json.dumps({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [no_inet]}))
        self.assertEqual(self.once(script, []), "1 2 13 4294967309 ")
        for flags, left in ([], "1 2 "), (["--security-opt", "seccomp=unconfined"], "1 2 "), (
                ["--security-opt", f"seccomp={own}"], "1 "):
            with self.subTest(flags):
                output = self.once(f"{script}; grep CapBnd /proc/self/status", [*SANDBOX, "--cap-add", "NET_RAW", *flags])
                self.assertEqual(output.partition("CapBnd:")[0], left)
                self.assertFalse(int(output.split()[-1], 16) & 1 << 13)

    def test_other_ways_to_start_and_other_engines(self):
        bundle = write(json.dumps({"annotations": {"postern.dev/policy": "web"}}), "config.json").parent
        for words, cause in {"run box": "not supported", "restore box": "not supported",
                             "--new-flag state start box": "not supported",
                             "create box": "neither Docker's nor Podman's"}.items():
            log = new_folder() / "log"
            done = subprocess.run([places.postern.with_name("postern-runc"), "--log", log, "--log-format=json",
                                   *words.split()], cwd=bundle, capture_output=True)
            self.assertEqual(done.returncode, 1)
            self.assertIn(cause, json.loads(log.read_text())["msg"])
