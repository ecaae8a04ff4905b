"""A kubelet and a runtime with different cgroup drivers. It is slow, and not among the default modules. The tests run
in order."""

import unittest

from rig import cluster, runtimes
from rig.runtimes import await_stop, coverage, got_out, start
from rig.workshop import until


def setUpModule():
    cluster.current.need_node()
    cluster.current.plane.make_namespace(runtimes.SPACE)
    unittest.addModuleCleanup(runtimes.delete_all)


@unittest.skipUnless(cluster.current.shop.cgroup_driver == "cgroupfs", "it needs --cgroup-driver cgroupfs")
class KubeletWithoutSystemd(unittest.TestCase):
    def test_the_runtime_starts_nothing(self):
        reverse = start("reverse", "other-driver")
        reverse.await_event("FailedCreatePodSandBox", "slice:prefix:name")
        self.assertEqual(reverse.processes(), [])
        self.assertFalse(got_out(reverse))
        reverse.delete()


class EitherDriver(unittest.TestCase):
    def test_a_pod_outside_its_cgroup_is_killed(self):
        astray = start("astray", "astray")
        await_stop(astray, "outside their pod's cgroup, as in /astray/")
        until("its processes to end",
              lambda: not astray.node.shell("find /sys/fs/cgroup/astray -name cgroup.procs -exec cat {} +"))
        self.assertRegex(coverage()["astray"], "^gap: it was killed")
        astray.delete()


@unittest.skipUnless(cluster.current.shop.cgroup_driver == "systemd", "it needs --cgroup-driver systemd")
class KubeletOnSystemd(unittest.TestCase):
    def set_default_runtime(self, name):
        agent = cluster.current.await_agent()
        cluster.current.node.shell(f"""sed -i 's/\\(default_runtime_name = \\).*/\\1"{name}"/' /run/containerd.toml
            old=$(</run/containerd.pid); kill $old
            until [[ $(</run/containerd.pid) != $old ]] && ctr version; do sleep 1; done""")
        cluster.current.plane.kubectl("-n", "postern", "delete", "pod", agent)
        cluster.current.await_agent()

    def test_1_a_node_whose_default_runtime_is_not_refuses_every_sandbox_until_it_is(self):
        self.set_default_runtime("other-driver")
        try:
            refused = start("refused")
            refused.await_event("FailedMount", "SystemdCgroup")
            self.assertRegex(coverage()["refused"], "^pending")
            self.assertFalse(got_out(refused))
        finally:
            self.set_default_runtime("runc")
        until("its call to be denied", lambda: "curl: (7)" in refused.kubectl("logs").stdout, 2)
        self.assertRegex(coverage()["refused"], "^enforced")

    def test_2_a_class_that_is_not_starts_no_container(self):
        first = start("first", "other-driver")
        await_stop(first, "SystemdCgroup")
        # Once an ordinary pod shows where the class puts containers, a sandbox is not even published.
        ordinary = start("ordinary", "other-driver", sandbox=False)
        until("the ordinary pod to get out", lambda: got_out(ordinary))
        start("second", "other-driver").await_event("FailedMount", "SystemdCgroup")
        self.assertRegex(coverage()["first"], "^gap: it was killed")
        self.assertFalse(got_out(first))

    def test_3_its_volume_holds_it_while_the_agent_does_nothing(self):
        runtimes.delete_all()
        held, agent = start("held", "other-driver"), cluster.current.agent_pid()
        await_stop(held, "SystemdCgroup")
        held.node.shell(f"kill -STOP {agent}")
        try:
            held.await_event("Failed", "too many levels of symbolic links")
        finally:
            held.node.shell(f"kill -CONT {agent}")
        self.assertFalse(got_out(held))
