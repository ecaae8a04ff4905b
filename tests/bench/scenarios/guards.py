"""What a guard adds to the cost of a request that is only injected."""

import json
from collections.abc import Callable

from rig.figures import Figure, Plan, turns
from rig.load import Origin
from rig.machine import TOP, Machine, sizes_in
from rig.node import Node
from rig.subject import Round, play

from .traffic import STARTS, seconds_per_gib

TABLE = "Guards"
PLAIN = "not guarded"


def policy(rule: dict[str, object]) -> str:
    egress = [{"hosts": ["api.test"], "inject": [{"credential": "key", "header": "x-api-key"}], **rule}]
    return json.dumps({"apiVersion": "postern.dev/v1alpha1", "kind": "EgressPolicy", "metadata": {"name": "bench"},
                       "spec": {"credentials": [{"name": "key", "secret": "key"}], "egress": egress}})


def beside_plain(bed: Machine, plan: Plan, figure: Figure, value: Callable[[Round], float],
                 rule: dict[str, object], path: str, start: bytes, **load: object) -> Figure:
    """The same requests, under `rule` and under one with only their path. Bodies begin with `start`."""
    (TOP / "start").write_bytes(start)
    load = {"path": path, "start": TOP / "start", "upload": len(start)} | load
    # A rule with `methods` would have a JSON body searched for a _method field.
    rules = {"postern": rule, PLAIN: {"http": [{"paths": [path]}]}}
    origin = Origin(bed)
    for names in turns(list(rules), plan.size(STARTS, 1)):
        with bed.scene():
            nodes = {name: Node(bed, name) for name in names}
            clients = {name: node.sandbox().add(policy=policy(rules[name])).client(**load)
                       for name, node in nodes.items()}
            for name in names:
                play(nodes[name], clients[name], origin, 0.3, warm=False)
            for order in turns(names, plan.rounds):
                for name in order:
                    figure.add(name, value(play(nodes[name], clients[name], origin, plan.seconds)))
    return figure


def push(bed: Machine, plan: Plan) -> list[Figure]:
    """a push of 1 GiB under a rule on refs, beside the same bytes under a rule on paths"""
    command = f"{'0' * 40} {'1' * 40} refs/heads/agent/work\0 report-status side-band-64k".encode()
    start = b"%04x%b0000PACK" % (len(command) + 4, command)
    rule: dict[str, object] = {"git": {"push": [{"repository": "bytes/1024", "refs": ["refs/heads/agent/**"]}]}}
    path = "/bytes/1024/git-receive-pack"
    kind, large = "application/x-git-receive-pack-request", plan.size(1 << 30, 64 << 20)
    with bed.scene():
        cpu = beside_plain(bed, plan, Figure(TABLE, "A push of 1 GiB", "CPU s/GiB", 1.1, PLAIN), seconds_per_gib,
                           rule, path, start, type=kind, upload=large)

    memory = Figure(TABLE, "The worker's peak memory after that push", "MiB", 1.1, "a push of 16 MiB")
    origin, node = Origin(bed), Node(bed)
    for name, size in ("postern", large), ("a push of 16 MiB", 16 << 20):
        sandbox = node.sandbox().add(policy=policy(rule))
        play(node, sandbox.client(path=path, start=TOP / "start", type=kind, upload=size), origin, 0, warm=False)
        worker = node.api("GET", f"sandboxes/{sandbox.name}")["workerPid"]
        memory.add(name, sizes_in(f"/proc/{worker}/status")["VmHWM"] / 2**20)
    return [cpu, memory]


def graphql(bed: Machine, plan: Plan) -> list[Figure]:
    """a call like that of `gh issue list`, on 32 kept connections, beside the same bytes under a rule on paths"""
    text = """fragment issue on Issue {number,title,url,state,updatedAt,labels(first:100){nodes{id,name,description,color},totalCount},stateReason}
\tquery IssueList($owner: String!, $repo: String!, $limit: Int, $endCursor: String, $states: [IssueState!] = OPEN, $assignee: String, $author: String, $mention: String) {
\t\trepository(owner: $owner, name: $repo) {
\t\t\thasIssuesEnabled
\t\t\tissues(first: $limit, after: $endCursor, orderBy: {field: CREATED_AT, direction: DESC}, states: $states, filterBy: {assignee: $assignee, createdBy: $author, mentioned: $mention}) {
\t\t\t\ttotalCount nodes { ...issue } pageInfo { hasNextPage endCursor }
\t\t\t}
\t\t}
\t}"""
    call = {"query": text, "variables": {"limit": 30, "owner": "acme", "repo": "app", "states": ["OPEN"]}}
    rule: dict[str, object] = {"graphql": {"path": "/bytes/1024", "queries": ["repository", "viewer"]}}
    return [beside_plain(bed, plan, Figure(TABLE, "A GraphQL call", "CPU µs", 1.25, PLAIN),
                         lambda done: done.microseconds_each, rule, "/bytes/1024", json.dumps(call).encode(),
                         type="application/json", connections=32)]


def mcp(bed: Machine, plan: Plan) -> list[Figure]:
    """a tool call of MCP 2026-07-28 under a rule with a pattern on an argument, beside a rule on paths"""
    about = {"protocolVersion": "2026-07-28", "clientInfo": {"name": "bench", "version": "1"}, "clientCapabilities": {}}
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {
        "name": "read_file", "arguments": {"repo": "acme/app", "path": "src/server/handlers.py", "lines": 200},
        "_meta": {f"io.modelcontextprotocol/{key}": value for key, value in about.items()}}}
    tools = ["search", "list_issues", {"name": "read_file", "arguments": {"repo": ["acme/*"]}}]
    return [beside_plain(bed, plan, Figure(TABLE, "An MCP tool call", "CPU µs", 1.25, PLAIN),
                         lambda done: done.microseconds_each, {"mcp": {"path": "/bytes/1024", "tools": tools}},
                         "/bytes/1024", json.dumps(call, separators=(",", ":")).encode(),
                         type="application/json", connections=32)]
