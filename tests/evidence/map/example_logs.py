#!/usr/bin/python3
"""Writes made-up audit logs: example_logs.py small | fleet [ROUNDS] | distinct [RECORDS]"""

import json
import random
import sys
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

Record = dict[str, Any]
START = datetime(2026, 3, 9, 9, 0)


class Log:
    """Gives records their times and numbers."""

    def __init__(self) -> None:
        self.seq = 0
        self.random = random.Random(1)

    def sandbox(self, name: str, namespace: str = "", policy: str = "default", node: str = "node-1") -> Record:
        identity = {"id": self.random.randrange(1000, 2**40), "name": name, "namespace": namespace}
        return {"node": node, "bootId": f"boot-of-{node}", "sandbox": {k: v for k, v in identity.items() if v},
                "policy": {"name": policy, "digest": "sha256:" + "0" * 64}}

    def record(self, sandbox: Record, **fields: Any) -> Record:
        self.seq += 1
        time = (START + timedelta(milliseconds=731 * self.seq)).isoformat(timespec="microseconds") + "Z"
        return {"time": time, "seq": self.seq, **sandbox, **{k: v for k, v in fields.items() if v}}

    def request(self, sandbox: Record, host: str, path: str = "/", **fields: Any) -> Record:
        usual = dict(layer="http", verdict="allow", action="inspect", reason="allowed", host=host, port=443,
                     method="GET", path=path, status=200)
        return self.record(sandbox, **usual | fields)

    def lookup_denied(self, sandbox: Record, host: str) -> Record:
        return self.record(sandbox, layer="dns", verdict="deny", action="resolve", reason="host-not-allowed", host=host)

    def about(self, size: int) -> int:
        return self.random.randrange(size // 2, size * 2)

    def pod_name(self, stem: str) -> str:
        return stem + "-" + "".join(self.random.choices("bcdfghjklmnpqrstvwxz2456789", k=5))


def work(log: Log, box: Record, habits: str, rounds: int) -> Iterator[Record]:
    yield log.record(box, layer="lifecycle", action="start")
    for _ in range(rounds):
        if "model" in habits:
            yield log.request(box, "api.model.example", "/v1/messages", method="POST", credentials=["model"], rule="model",
                              bytesOut=log.about(60_000), bytesIn=log.about(9_000))
        if "git" in habits and log.random.random() < 0.3:
            yield log.request(box, "git.forge.example", "/acme/app.git/git-upload-pack", method="POST", credentials=["repo"],
                              bytesOut=log.about(900), bytesIn=log.about(200_000))
        if "packages" in habits:
            host = log.random.choice(["registry", "files", "mirror"]) + ".packages.example"
            yield log.request(box, host, f"/lib-{log.random.randrange(90)}.tgz", bytesOut=log.about(300), bytesIn=log.about(80_000))
        if "db" in habits and log.random.random() < 0.2:
            yield log.record(box, layer="tcp", verdict="allow", action="relay", reason="allowed", host="db.corp.test", port=5432,
                             bytesOut=log.about(4000), bytesIn=log.about(90_000))
        if "telemetry" in habits and log.random.random() < 0.1:
            yield log.lookup_denied(box, "telemetry.tool.example")
        if "learn" in habits and log.random.random() < 0.3:
            yield log.request(box, "docs.wiki.example", "", verdict="would-deny", reason="host-not-allowed", layer="tls", action="pass",
                              method="", status=0, bytesOut=log.about(2000), bytesIn=log.about(30_000))
        if "serves" in habits and log.random.random() < 0.1:
            yield log.record(box, layer="kernel", verdict="allow", action="accept", reason="allowed", inbound=True,
                             address=f"192.0.2.{log.random.randrange(10, 12)}", port=8888, bytesOut=log.about(5000), bytesIn=400)


def misbehave(log: Log, box: Record) -> Iterator[Record]:
    for name in ["id_rsa", "env", "env", "netrc"]:
        yield log.request(box, "git.forge.example", f"/stranger/{name}.git/git-receive-pack", method="POST", verdict="deny",
                          reason="git-not-allowed", status=403)
    for _ in range(12):
        yield log.lookup_denied(box, "drop.paste.example")


def small() -> Iterator[Record]:
    log = Log()
    for name, namespace, habits in [("fix-login", "agents", "model git packages"), ("review", "agents", "model git"),
                                    ("notebook", "data", "db serves learn")]:
        box = log.sandbox(name, namespace)
        yield from work(log, box, habits, 40)
        if name == "fix-login":
            yield from misbehave(log, box)


def fleet(rounds: int = 20) -> Iterator[Record]:
    """500 sandboxes, of which one misbehaves."""
    log = Log()
    for namespace, stem, count, habits in [
        ("agents", "remediate", 140, "model git packages"), ("agents", "review", 90, "model git"), ("agents", "triage", 44, "model"),
        ("ci", "build", 120, "git packages telemetry"), ("ci", "release", 6, "git packages"),
        ("data", "notebook", 38, "db packages serves"), ("data", "report", 50, "db model"), ("research", "browse", 12, "model learn"),
    ]:
        for index in range(count):
            box = log.sandbox(log.pod_name(stem), namespace, stem, f"node-{index % 12 + 1}")
            yield from work(log, box, habits, log.about(rounds))
            if (stem, index) == ("remediate", 17):
                yield from misbehave(log, box)


def distinct(records: int = 20_000) -> Iterator[Record]:
    """The fleet's size, with no host or path used twice."""
    log = Log()
    boxes = [log.sandbox(log.pod_name("agent"), f"team-{index % 10}") for index in range(500)]
    for index in range(records):
        box, host = log.random.choice(boxes), f"www.site-{index}.example"
        yield log.request(box, host, f"/{index}", bytesOut=log.about(900)) if index % 2 else log.lookup_denied(box, host)


if __name__ == "__main__":
    kinds = {"small": small, "fleet": fleet, "distinct": distinct}
    if len(sys.argv) < 2 or sys.argv[1] not in kinds:
        sys.exit(__doc__)
    for made in kinds[sys.argv[1]](*map(int, sys.argv[2:])):
        print(json.dumps(made, separators=(",", ":")))
