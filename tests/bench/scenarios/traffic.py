"""What it costs to carry requests, handshakes and bytes."""

import re
from collections.abc import Callable
from subprocess import PIPE, STDOUT

from rig.figures import Figure, Plan, each, turns
from rig.load import PLACEHOLDER, Client, Origin
from rig.machine import AUTHORITY, SECRET, Machine, require
from rig.node import DIRECT, Node
from rig.peers import Peer
from rig.subject import Round, Subject, play

BULK = 32 << 20
STARTS = 5
TABLE = "Beside other proxies"
RELEASE = "last release"


def compare(bed: Machine, plan: Plan, figure: Figure, value: Callable[[Round], float], names: list[str],
            origin: Origin, passes: bool = False, **load: object) -> list[Figure]:
    """Fills `figure` with postern and the peers. The last release takes the same turns, and gets a second figure."""
    players: dict[str, tuple[Subject, Client]] = {}
    names = [*names, RELEASE] if plan.release else names

    def warm_up(name: str) -> None:
        subject = {"postern": lambda: Node(bed, passes=passes),
                   RELEASE: lambda: Node(bed, RELEASE, passes, plan.release)}.get(
            name, lambda: Peer(bed, name, passes))()
        players[name] = subject, subject.client(**load)
        play(*players[name], origin, 0.3, warm=False)

    def measure(name: str) -> None:
        figure.add(name, value(play(*players[name], origin, plan.seconds)))

    figure.samples = {name: [] for name in names}
    # Two processes of one program can differ by several percent for as long as they live.
    for everyone in turns(names, plan.size(STARTS, 1)):
        starters = [name for name in everyone if not figure.is_far_behind(name)]
        with bed.scene():
            each(starters, figure.left_out, warm_up)
            for order in turns(starters, plan.rounds):
                each(order, figure.left_out, measure)
    since = Figure("Beside the last release", figure.title, figure.unit, 1, RELEASE,
                   samples={"postern": figure.samples["postern"]})
    if plan.release:
        since.samples[RELEASE] = figure.samples.pop(RELEASE)
    else:
        since.left_out[RELEASE] = "it could not be built from git's history"
    return [figure, since]


def per_request(bed: Machine, plan: Plan, title: str, limit: float, **load: object) -> list[Figure]:
    figure = Figure(TABLE, title, "CPU µs", limit, "best peer")
    names = ["postern", *plan.peers]
    if "streams" in load and "squid" in names:
        figure.left_out["squid"] = "it has no HTTP/2"
    return compare(bed, plan, figure, lambda done: done.microseconds_each, names,
                   Origin(bed, http2="streams" in load), **load)


def seconds_per_gib(done: Round) -> float:
    return done.cpu_seconds / done.bytes * 2**30


def http1(bed: Machine, plan: Plan) -> list[Figure]:
    """injected requests for 1 KiB, on 32 kept connections"""
    return per_request(bed, plan, "Request over HTTP/1.1", 0.9, connections=32)


def http2(bed: Machine, plan: Plan) -> list[Figure]:
    """the same, as 8 streams on each of 4 connections"""
    return per_request(bed, plan, "Request over HTTP/2", 0.9, connections=4, streams=8)


def handshake(bed: Machine, plan: Plan) -> list[Figure]:
    """a new connection and a full handshake for each request, 8 at a time"""
    return per_request(bed, plan, "Full handshake", 0.8, connections=8, fresh=1)


def resumed(bed: Machine, plan: Plan) -> list[Figure]:
    """a new connection and a resumed handshake for each request, 8 at a time"""
    return per_request(bed, plan, "Resumed handshake", 0.8, connections=8, fresh=1, resume=1)


def download(bed: Machine, plan: Plan) -> list[Figure]:
    """injected requests for 32 MiB, one at a time"""
    figure = Figure(TABLE, "Injected download", "CPU s/GiB", 0.9, "best peer")
    return compare(bed, plan, figure, seconds_per_gib, ["postern", *plan.peers], Origin(bed), reply=BULK)


def upload(bed: Machine, plan: Plan) -> list[Figure]:
    """injected requests that send 32 MiB, one at a time"""
    figure = Figure(TABLE, "Injected upload", "CPU s/GiB", 0.9, "best peer")
    return compare(bed, plan, figure, seconds_per_gib, ["postern", *plan.peers], Origin(bed), upload=BULK)


def passed(bed: Machine, plan: Plan) -> list[Figure]:
    """downloads from a passed host, beside HAProxy with splice"""
    figure = Figure(TABLE, "Passed download", "CPU s/GiB", 1.0, "best peer")
    names = ["postern", *(name for name in plan.peers if name == "haproxy")]
    return compare(bed, plan, figure, seconds_per_gib, names, Origin(bed), passes=True, reply=BULK,
                   host="passed.test", ca=AUTHORITY, key=SECRET)


def wrk_rate(subject: Node | Peer, origin: Origin) -> float:
    """One second of wrk, checked against what the origin and the log counted."""
    bed, connections = subject.bed, 32
    if isinstance(subject, Node):
        cgroup, address = subject.first.cgroup, "api.test"
    else:
        cgroup, address = bed.cgroup.child("load"), f"127.0.0.1:{subject.port}"
    before = origin.ask("counts")["requests"]
    client = bed.spawn(cgroup, bed.load_core, "wrk", "--threads=1", f"--connections={connections}", "--duration=1s",
                       "--header=Host: api.test", f"--header=X-Api-Key: {PLACEHOLDER}",
                       f"https://{address}/bytes/1024", nobody=True, stdout=PIPE, stderr=STDOUT, text=True)
    output = client.communicate()[0]
    found = re.search(r"(\d+) requests in .*Requests/sec: +([\d.]+)", output, re.DOTALL)
    require(found and int(found[1]) > 0 and not re.search("Non-2xx|Socket errors", output), f"wrk failed: {output}")
    replies, seen = int(found[1]), origin.ask("counts")["requests"] - before
    # wrk abandons the requests that are in flight, and those of the last round may arrive in this one.
    require(replies <= seen <= replies + 2 * connections, f"the origin saw {seen} of {replies} requests")
    if subject.logs_requests:
        subject.await_log(replies)
    else:
        require("/bytes/" not in subject.log.read_text(), f"{subject.name} wrote a log")
    return float(found[2])


def wrk(bed: Machine, plan: Plan) -> list[Figure]:
    """wrk's rate for the requests of `http1`, beside HAProxy with no log

    postern still writes its audit log. wrk has one thread, which shares a core with the origin, and it does not verify
    certificates. Its shortest run is 1 s, so each of the 5 starts has a third of the rounds."""
    origin, rival = Origin(bed), "haproxy, no log"
    names = ["postern", *([rival] if "haproxy" in plan.peers else [])]
    figure = Figure("Under wrk", "Requests", "per s", 1, rival, at_least=True, samples={name: [] for name in names})
    for starters in turns(names, plan.size(STARTS, 1)):
        with bed.scene():
            subjects = {name: Peer(bed, "haproxy", logs=False) if name == rival else Node(bed) for name in starters}
            for subject in subjects.values():
                play(subject, subject.client(connections=32), origin, 0.3, warm=False)
            for order in turns(starters, plan.size(max(1, plan.rounds // 3), plan.rounds)):
                for name in order:
                    figure.add(name, wrk_rate(subjects[name], origin))
    return [figure]


def direct(bed: Machine, plan: Plan) -> list[Figure]:
    """plain TCP under an address rule, beside no postern

    The client and the origin share a core, so that all of the kernel programs' cost shows. The rounds are half as
    long, with 5 fresh pairs of clients, whose ratios for a download differ by up to 0.3."""
    origin, node, bare = Origin(bed), Node(bed, passes=True), Subject(bed)
    figures = []
    for title, unit, value, load in (
            ("Connections, each with a request", "per s", lambda done: done.requests / done.seconds,
             {"fresh": 1, "connections": 8}),
            ("Download", "GiB/s", lambda done: done.bytes / done.seconds / 2**30, {"reply": BULK})):
        figure = Figure("A direct rule", title, unit, 0.95, "no proxy", at_least=True)
        # Each client has a cgroup of its own, since a switch between cgroups has a cost without postern too.
        cgroup = node.sandbox().cgroup
        for _ in range(plan.size(STARTS, 1)):
            players = {node.name: (node, node.client(**DIRECT, **load)),
                       bare.name: (bare, Client(bed, cgroup, **DIRECT, **load))}
            for player in players.values():
                play(*player, origin, 0.1, warm=False)
            # The difference is small, so the rounds are many and short.
            for order in turns(list(players), plan.rounds):
                for name in order:
                    figure.add(name, value(play(*players[name], origin, plan.seconds / 2)))
        figures.append(figure)
    counters = node.api("GET", f"sandboxes/{node.first.name}")["counters"]
    require(counters["kernelAllowed"] > 0 and counters["connections"] == 0, "the flows did not go direct")
    return figures


BESIDE_RELEASE = http1, http2, handshake, resumed, download, upload, passed
