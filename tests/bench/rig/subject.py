"""Anything that stands between the client and the origin, and what it spends on their requests."""

import os
from dataclasses import dataclass

from .load import Client, Origin
from .machine import SECRET, Machine, require, wait_for


class Subject:
    """As it is, this is no proxy at all."""

    logs_requests = False

    def __init__(self, bed: Machine, name: str = "no proxy") -> None:
        self.bed, self.name = bed, name
        self.cgroup, self.folder = bed.make_place(name.replace(" ", "-"))
        self.log = self.folder / "log"
        self.log.touch()
        self.errors = self.folder / "errors"

    def client(self, **options: object) -> Client:
        return Client(self.bed, **options | {"key": SECRET})

    def await_log(self, requests: int) -> None:
        """Then empties it."""
        with self.log.open("rb") as log:
            seen, rest = 0, b""

            def is_complete() -> bool:
                nonlocal seen, rest
                lines, _, rest = (rest + log.read()).rpartition(b"\n")
                seen += lines.count(b"/bytes/")
                return seen >= requests

            wait_for(f"{self.name} to log each of {requests} requests", is_complete, 10)
        os.truncate(self.log, 0)


@dataclass
class Round:
    cpu_seconds: float
    seconds: float
    requests: int
    bytes: int

    @property
    def microseconds_each(self) -> float:
        return self.cpu_seconds / self.requests * 1e6


def play(subject: Subject, client: Client, origin: Origin, seconds: float, warm: bool = True) -> Round:
    """One round of requests, checked against what the client, the origin and the log each counted."""
    before, cpu = origin.ask("counts"), subject.cgroup.cpu_seconds()
    done = client.requests(seconds)
    requests, options = done["replies"], client.options
    if subject.logs_requests:
        subject.await_log(requests)
    cpu = subject.cgroup.cpu_seconds() - cpu
    seen = {name: number - before[name] for name, number in origin.ask("counts").items()}

    require(seen["requests"] == requests, f"the origin saw {seen['requests']} of {requests} requests")
    require(seen["uploaded"] == requests * options.get("upload", 0), "the origin did not get every upload whole")
    if warm:
        wanted = requests if options.get("fresh") else 0
        require(done["connections"] == wanted, f"{done['connections']} handshakes for {requests} requests")
        wanted = requests if options.get("resume") else 0
        require(done["resumed"] == wanted, f"{done['resumed']} of {done['connections']} handshakes were resumed")
    if warm and subject.logs_requests:
        # A pool may still grow to one connection for each request in flight.
        most = options.get("connections", 1) * options.get("streams", 1)
        require(seen["connections"] <= most, f"it dialled the origin {seen['connections']} times in a round")
    return Round(cpu, (done["end"] - done["start"]) / 1e9, requests, seen["uploaded"] + requests * options["reply"])
