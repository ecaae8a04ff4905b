"""The client and the origin, both played by postern-load. load/roles.hpp lists their options and commands."""

import json
import select
from pathlib import Path
from subprocess import PIPE

from .machine import AUTHORITY, CERTIFICATE, HOSTS, LOAD, PATIENCE, SECRET, Cgroup, Failure, Machine, require

Options = dict[str, object]
Answer = dict[str, int]
# The sandbox's own. postern would take any other value for a login, and note in each record that it dropped one.
PLACEHOLDER = "postern-placeholder-key"


class Load:
    def __init__(self, bed: Machine, role: str, cgroup: Cgroup, options: Options, idle: bool,
                 network: Path | None = None) -> None:
        self.role = role
        self.process = bed.spawn(cgroup, bed.load_core, LOAD, role, *(f"{k}={v}" for k, v in options.items()),
                                 nobody=role == "client", idle=idle, network=network,
                                 stdin=PIPE, stdout=PIPE, stderr=PIPE, bufsize=0)
        self.answer()

    def tell(self, command: str) -> None:
        try:
            self.process.stdin.write(f"{command}\n".encode())
        except BrokenPipeError:
            self.answer()

    def answer(self) -> Answer:
        require(select.select([self.process.stdout], [], [], PATIENCE)[0], f"the {self.role} did not finish")
        if line := self.process.stdout.readline():
            return json.loads(line)
        raise Failure(self.process.stderr.read().decode(errors="replace").strip() or f"the {self.role} died")

    def ask(self, command: str) -> Answer:
        self.tell(command)
        return self.answer()

    def stop(self) -> None:
        self.process.kill()
        self.process.__exit__(None, None, None)


class Origin(Load):
    def __init__(self, bed: Machine, host: str = "api.test", http2: bool = False, idle: bool = False) -> None:
        options = {"address": HOSTS[host], "certificate": CERTIFICATE, "key": SECRET, "http2": int(http2)}
        super().__init__(bed, "origin", bed.cgroup.child("load"), options, idle)


class Client(Load):
    """Unless told otherwise, it asks api.test for 1 KiB with a placeholder for its key."""

    def __init__(self, bed: Machine, cgroup: Cgroup | None = None, idle: bool = False, network: Path | None = None,
                 **options: object) -> None:
        usual = {"host": "api.test", "port": 443, "ca": AUTHORITY, "key": PLACEHOLDER, "reply": 1024}
        self.options = usual | {"path": f"/bytes/{options.get('reply', 1024)}"} | options
        super().__init__(bed, "client", cgroup or bed.cgroup.child("load"), self.options, idle, network)

    def requests(self, seconds: float = 0) -> Answer:
        return self.ask(f"requests {round(seconds * 1000)}")
