"""Pods under runtime classes that the node lists and should not, and what postern must make of them."""

import json

from . import cluster
from .pods import BY_ADDRESS, CURL, Pod, container, pod, policy, sandboxed
from .workshop import until

SPACE = "runtimes"
CLOSED = policy("closed")


def start(name, handler=None, sandbox=True):
    """A pod that calls the forbidden host, with its own name for a path."""
    plane = cluster.current.plane
    manifest = pod(name, containers=[container("main", f"{CURL} -k {BY_ADDRESS}{name}; exec sleep 1000000")])
    objects = [CLOSED]
    if handler:
        objects.append({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": handler},
                        "handler": handler})
        manifest["spec"]["runtimeClassName"] = handler
    plane.apply(*objects, sandboxed(manifest, CLOSED) if sandbox else manifest, space=SPACE)
    return Pod(SPACE, name)


def got_out(each):
    return f"forbidden.test /{each.name} " in each.node.shell("cat /var/log/origin.log; true")


def coverage():
    """Each pod's state and detail."""
    done = cluster.current.postern("coverage", "--json", check=False)
    return {each["pod"]: f"{each['state']}: {each['detail']}" for each in json.loads(done.stdout)["pods"]}


def await_stop(each, cause):
    each.await_event("CoverageGap", cause)
    until(f"the processes of {each.name} to end", lambda: not each.processes())


def delete_all():
    cluster.current.plane.kubectl("-n", SPACE, "delete", "pods", "--all")
