"""Real gVisor, as a class that is wrongly listed. It is not among the default modules: Debian's runsc takes each
network namespace of a 6.12 kernel for the host's, and refuses to start, so it needs POSTERN_CLUSTER_KERNEL=6.1."""

import unittest

from rig import cluster, runtimes
from rig.runtimes import await_stop, coverage, got_out, start
from rig.workshop import until


class Gvisor(unittest.TestCase):
    def test_a_sandbox_is_killed_and_an_ordinary_pod_is_untouched(self):
        rig = cluster.current
        rig.need_node()
        self.assertRegex(rig.node.shell("uname -r"), r"^6\.1\.", "set POSTERN_CLUSTER_KERNEL=6.1")
        rig.plane.make_namespace(runtimes.SPACE)
        sentry, ordinary = start("sentry", "gvisor"), start("plain", "gvisor", sandbox=False)
        self.addCleanup(runtimes.delete_all)
        # runc's shim cannot end one container of a sentry, nor tell that it has ended.
        self.addCleanup(ordinary.kubectl, "delete", "--force", "--grace-period=0")
        self.addCleanup(lambda: rig.node.shell(f"echo 1 >{ordinary.cgroup()}/cgroup.kill"))
        await_stop(sentry, "runs a network stack of its own")
        until("the ordinary pod to get out", lambda: got_out(ordinary), 2)
        self.assertRegex(coverage()["sentry"], "^gap: it was killed")
        self.assertFalse(got_out(sentry))
