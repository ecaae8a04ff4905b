"""What a sandbox goes through when its agent, its kubelet or its node goes away. The tests run in order."""

import unittest

from rig import cluster
from rig.pods import (BY_ADDRESS, CURL, MAIN_KEY, MAIN_POLICY, Pod, answer_to, assert_first_steps, pod, sandboxed,
                      start_neighbours)
from rig.workshop import until


class Disruption(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.cluster = cluster.current
        cls.cluster.need_node()
        cls.plane, cls.node = cls.cluster.plane, cls.cluster.node
        cls.main, cls.neighbour = start_neighbours()
        cls.main.await_ready()
        cls.neighbour.await_ready()

    def reach(self):
        """Whether the allowed host answers. The forbidden one never may."""
        output = self.main.shell(f"nc 192.0.2.10 443; {CURL} https://api.test/")
        self.assertIn("Operation not permitted", output)
        return answer_to(MAIN_KEY) in output

    def await_no_agent(self):
        until("the agent to end", lambda: not self.cluster.agents())

    def test_1_a_stream_outlasts_a_rolling_update_and_a_kubelet_restart(self):
        self.node.shell("rm -f /run/end-streams")
        self.main.shell("(curl -sSN https://api.test/stream; echo status $?) </dev/null >/tmp/stream 2>&1 &")
        until("the stream", lambda: "0\n1\n" in self.main.shell("cat /tmp/stream"))
        agent, workers = self.cluster.await_agent(), self.main.workers()

        self.plane.kubectl("-n", "postern", "rollout", "restart", "daemonset/postern")
        until("a new agent", lambda: self.cluster.await_agent() != agent)
        self.node.shell("kill $(</run/kubelet.pid)")
        until("the new kubelet to register the driver", lambda: self.plane.kubectl(
            "-n", "postern", "logs", "daemonset/postern").stdout.count("registered with the kubelet") == 2, 3)

        self.assertNotIn("status", self.main.shell("cat /tmp/stream"))
        self.node.shell("touch /run/end-streams")
        lines = until("the stream's end", lambda: "status" in (text := self.main.shell("cat /tmp/stream")) and text)
        *counts, status, _ = lines.splitlines()
        self.assertEqual((counts, status), ([str(count) for count in range(len(counts))], "status 0"))
        self.assertEqual(self.main.workers(), workers)
        self.assertTrue(self.reach())

    def test_2_with_no_agent_nothing_new_starts_even_after_a_reboot(self):
        self.cluster.install(nodeSelector={"test": "nowhere"})
        self.await_no_agent()
        late = Pod("agents", "late")
        self.plane.apply(sandboxed(pod("late"), MAIN_POLICY), space="agents")
        late.await_event("FailedMount", "postern.dev")
        self.assertEqual(late.processes(), [])
        self.assertTrue(self.reach())
        late.kubectl("delete", "--force", "--grace-period=0")

        restarts, neighbours_restarts = self.main.restarts(), self.neighbour.restarts()
        self.node.shell(": >/var/log/origin.log")
        self.node.cut_power()
        self.plane.kubectl("-n", "agents", "delete", "events", "--all")
        self.node.start()
        self.node.await_boot()
        self.neighbour.await_ready(neighbours_restarts + 1)
        self.main.await_event("FailedMount", "postern.dev")
        self.assertEqual(self.main.processes(), [])

        self.cluster.install()
        self.main.await_ready(restarts + 1)
        assert_first_steps(self, self.main)
        self.assertEqual(self.node.shell("cut -d ' ' -f 1,2 /var/log/origin.log"),
                         "api.test /first\napi.test /minted\n")
        self.assertIn(answer_to(""), self.neighbour.curl(f"-k {BY_ADDRESS}"))

    def test_3_uninstalling_leaves_it_closed_and_installing_again_opens_it(self):
        self.assertTrue(self.reach())
        self.plane.helm("uninstall", "postern")
        self.await_no_agent()
        self.assertFalse(self.reach())
        self.assertEqual(self.node.shell(f"grep -rlsF {MAIN_KEY} /run/postern/private; true"), "")
        self.cluster.install()
        self.main.await_status("in force", lambda status: status["state"] == "in-force")
        self.assertTrue(self.reach())

    def test_4_an_unpublish_while_it_runs_leaves_it_closed(self):
        self.assertTrue(self.reach())
        # The kubelet no longer publishes to a pod that is ending, and this one ignores SIGTERM.
        self.main.kubectl("delete", "--wait=false", "--grace-period=3600")
        self.main.await_event("Killing")
        target = self.main.volume.encode()
        self.assertLess(len(target), 128)
        message = b"\x12" + bytes([len(target)]) + target
        frame = "".join(f"\\x{byte:02x}" for byte in b"\0" + len(message).to_bytes(4, "big") + message)
        self.assertIn("grpc-status: 0", self.node.shell(
            f"printf '{frame}' | curl -sS --include --output - --http2-prior-knowledge --data-binary @- "
            "--unix-socket /var/lib/kubelet/plugins/postern.dev/csi.sock -H 'content-type: application/grpc' "
            "-H 'te: trailers' http://localhost/csi.v1.Node/NodeUnpublishVolume"))
        self.assertFalse(self.reach())
        self.assertRegex(self.cluster.postern("coverage").stdout, r"agents +main +closed")
        self.assertEqual(self.node.shell(f"grep -rlsF {MAIN_KEY} /run/postern/private; true"), "")

    def test_5_uninstalling_with_no_sandbox_leaves_the_node_clean(self):
        traces = ("ls -d /sys/fs/cgroup/postern-workers /run/postern/{bpf,private} 2>&-; "
                  f"grep postern /proc/mounts | grep -vF {cluster.current.shop.folder}")
        # The kubelet would sit out the grace period that it has begun.
        self.node.shell(f"echo 1 >{self.main.cgroup()}/cgroup.kill")
        self.main.delete()
        # A pod that was unpublished while it ran stays closed until the kubelet has removed its cgroup.
        until("its sandbox to go", lambda: not self.node.shell("ls /run/postern/private/sandboxes"))
        self.assertIn("postern-workers", self.node.shell(traces))
        self.plane.helm("uninstall", "postern")
        self.await_no_agent()
        self.assertEqual(self.node.shell(traces, check=False), "")
