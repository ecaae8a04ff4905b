"""A real agent against the real API server: devices, the cluster's ranges, seccomp, its fronts, CRI-O and IPv6."""

import itertools
import json
import os
import signal
import subprocess
import unittest
from pathlib import Path

from rig import cluster
from rig.crio import DNS, DNS6, ORIGIN, ORIGIN6, CrioPod, relay_from_ipv6
from rig.lone_agent import INVALID_POLICY, NODE, chart_objects, lone_agent
from rig.pods import container, pod, policy
from rig.workshop import ROOT, until

EFA, BY_CLASS = "vpc.amazonaws.com/efa", "deviceclass.resource.kubernetes.io/"
OWN_LISTS = {"deviceResources": ["rdma/*", EFA], "deviceClasses": ["dra.net", "sriov.*"]}
PROFILE = {"type": "Localhost", "localhostProfile": "postern.dev/sandbox.json"}
serial = itertools.count()


def asking(limits, kind="containers", **fields):
    return {kind: [container(kind.lower(), resources={"limits": limits}, **fields)]}


def exactly(name):
    return {"name": "a", "exactly": {"deviceClassName": name}}


def first_of(*names):
    return {"name": "b", "firstAvailable": [{"name": f"c{at}", "deviceClassName": name} for at, name in enumerate(names)]}


# Fields of a pod's spec, or a kind of claim with its requests. Then what is named in the refusal under the default
# lists, and under OWN_LISTS; None where it is admitted.
DEVICES = [
    ({}, None, None),
    (asking({"cpu": "1", "memory": "1Gi", "ephemeral-storage": "1Gi", "hugepages-2Mi": "2Mi"}), None, None),
    ({"resources": {"limits": {"cpu": "1", "memory": "1Gi", "hugepages-2Mi": "2Mi"}}}, None, None),
    (asking({"nvidia.com/gpu": 1}), None, "nvidia.com/gpu"),
    (asking({"nvidia.com/gpu.shared": 1}), None, "nvidia.com/gpu.shared"),
    (asking({"nvidia.com/mig-1g.5gb": 1}), None, "nvidia.com/mig-1g.5gb"),
    (asking({"amd.com/gpu": 1}), None, "amd.com/gpu"),
    (asking({"gpu.intel.com/i915": 1}), None, "gpu.intel.com/i915"),
    (asking({EFA: 0}), None, None),
    (asking({EFA: 1}), EFA, None),
    (asking({EFA: 1, "nvidia.com/gpu": 8}), EFA, "nvidia.com/gpu"),
    (asking({"nvidia.com/gpu-net": 1}), "nvidia.com/gpu-net", "nvidia.com/gpu-net"),
    (asking({"rdma/hca": 1}, "initContainers"), "rdma/hca", None),
    (asking({"intel.com/sriov": 1}, "initContainers", restartPolicy="Always"), "intel.com/sriov", "intel.com/sriov"),
    ({"containers": [container("a", resources={"requests": {BY_CLASS + "dra.net": 1}})]}, "dra.net", None),
    (asking({BY_CLASS + "gpu.amd.com": 1}), None, "gpu.amd.com"),
    (("ResourceClaim", exactly("gpu.nvidia.com")), None, "gpu.nvidia.com"),
    (("ResourceClaim", exactly("dra.net")), "dra.net", None),
    (("ResourceClaim", first_of("mig.nvidia.com", "sriov.test")), "sriov.test", "mig.nvidia.com"),
    (("ResourceClaimTemplate", first_of("gpu.intel.com")), None, "gpu.intel.com"),
    (("ResourceClaimTemplate", exactly("gpu.amd.com"), first_of("dra.net")), "dra.net", "gpu.amd.com"),
    ({"resourceClaims": [{"name": f"c{at}", "resourceClaimName": f"c{at}"} for at in range(33)]},
     "more than 32", "more than 32"),
]


def setUpModule():
    global plane
    plane = cluster.current.plane
    plane.make_namespace("lone")
    plane.apply(INVALID_POLICY, space="lone")
    unittest.addModuleCleanup(plane.kubectl, "-n", "lone", "delete", "pods", "--all", "--force", "--wait=false")
    cluster.current.shop.start("claims", plane.tools / "kube-controller-manager", f"--kubeconfig={plane.config}",
                               "--leader-elect=false", "--secure-port=0", "--controllers=resourceclaim-controller")
    unittest.addModuleCleanup(cluster.current.shop.stop, "claims")


def objects_for(case):
    """The pod comes last."""
    name, claims = f"case-{next(serial)}", []
    if isinstance(case, tuple):
        kind, *requests = case
        spec = {"devices": {"requests": requests}}
        claims = [{"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name},
                   "spec": spec if kind == "ResourceClaim" else {"spec": spec}}]
        case = {"resourceClaims": [{"name": "a", f"r{kind[1:]}Name": name}]}
    volume = {"name": "postern", "csi": {"driver": "postern.dev"}}
    made = pod(name, **{"nodeName": NODE, "volumes": [volume], "securityContext": {"seccompProfile": PROFILE}, **case})
    made["spec"]["containers"] = [{**each, "volumeMounts": [{"name": "postern", "mountPath": "/postern"}]}
                                  for each in made["spec"]["containers"]]
    return [*claims, made]


def create(objects, space, *flags):
    return plane.kubectl("create", "-n", space, *flags, "-f", "-", text="\n".join(map(json.dumps, objects)), check=False)


def agents_refusal(agent, case):
    """In a namespace where admission lets everything in."""
    objects = objects_for(case)
    assert not (trouble := create(objects, "lone").stderr), trouble
    stored = plane.get(f"/api/v1/namespaces/lone/pods/{objects[-1]['metadata']['name']}")
    return until("the claim", lambda: "not been made yet" not in (text := agent.refusal(stored["metadata"])) and
                 "no such pod" not in text and [text], 0.1)[0]


class Devices(unittest.TestCase):
    def check_table(self, space, lists, column):
        """The release's own policies stay as they are: these are copies, for a label of their own."""
        objects = chart_objects({"namespaceLabel": {"key": space}, "settings": {"kubernetes": lists}})
        copies = [json.dumps(each).replace('"postern-', f'"{space}-') for each in objects
                  if each["metadata"]["name"] in ("postern-devices", "postern-claims")]
        plane.make_namespace(space, {space: "required"})
        plane.apply(*copies)
        self.addCleanup(plane.kubectl, "delete", "-f", "-", text="\n".join(copies))

        def admissions_refusal(case):
            return create(objects_for(case), space, "--dry-run=server").stderr

        until("the admission policies", lambda: admissions_refusal(asking({"a.test/b": 1})) and
              admissions_refusal(("ResourceClaim", exactly("a.test"))))
        with lone_agent(objects) as agent:
            for case, *named in DEVICES:
                with self.subTest(case):
                    refusals = admissions_refusal(case), agents_refusal(agent, case)
                    if named[column] is None:
                        self.assertEqual(refusals, ("", ""))
                    else:
                        self.assertRegex(refusals[0], f"denied request: .*{named[column]}")
                        self.assertRegex(refusals[1], f"postern refuses this pod: .*{named[column]}")

    def test_admission_and_the_agent_agree_on_the_default_lists(self):
        self.check_table("default-lists", {}, 0)

    def test_admission_and_the_agent_agree_on_the_admins_lists(self):
        self.check_table("own-lists", OWN_LISTS, 1)


class Seccomp(unittest.TestCase):
    def test_the_profile_is_installed_and_needed_without_the_family_guard(self):
        with lone_agent(chart_objects({})) as agent:
            self.assertEqual((agent.kubelet / "seccomp" / PROFILE["localhostProfile"]).read_text(),
                             (ROOT / "deploy/daemonset/seccomp.json").read_text())
            self.assertEqual(agents_refusal(agent, {}), "")
            by_default = agents_refusal(agent, {"securityContext": {"seccompProfile": {"type": "RuntimeDefault"}}})
            self.assertRegex(by_default, "^$" if agent.status()["familyGuard"] else "does not stop vsock")


class HeavyTenant(unittest.TestCase):
    def test_policies_past_the_share_of_a_namespace_are_refused_by_name_and_no_others(self):
        plane.make_namespace("heavy")
        self.addCleanup(plane.kubectl, "-n", "heavy", "delete", "egresspolicies", "--all")
        self.addCleanup(plane.kubectl, "-n", "heavy", "delete", "pods", "--all", "--force", "--wait=false")
        objects = [policy(f"p{at:02}", egress=[{"hosts": ["x" * 1_000_000]}]) for at in range(18)] + objects_for({})
        self.assertEqual(create(objects, "heavy").stderr, "")
        metadata = plane.get(f"/api/v1/namespaces/heavy/pods/{objects[-1]['metadata']['name']}")["metadata"]
        with lone_agent(chart_objects({})) as agent:
            until("the limit", lambda: "hold over 16 MiB" in agent.publish(metadata, "p17"), 0.1)
            self.assertIn("EgressPolicy is not valid", agent.publish(metadata, "p00"))
            self.assertEqual(agents_refusal(agent, {}), "")
            plane.kubectl("-n", "heavy", "delete", "egresspolicy", "p00")
            plane.kubectl("-n", "heavy", "annotate", "egresspolicy", "p17", "again=yes")
            until("the policy", lambda: "EgressPolicy is not valid" in agent.publish(metadata, "p17"), 0.1)


class Fronts(unittest.TestCase):
    def test_they_have_no_privilege_and_the_one_that_sees_secrets_has_no_network(self):
        with lone_agent(chart_objects({})) as agent:
            self.assertEqual(agents_refusal(agent, {}), "")
            core = Path(f"/proc/{agent.process.pid}")
            self.assertRegex((core / "status").read_text(), r"Uid:\t0\t")
            self.assertNotRegex((core / "maps").read_text(), "grpc|protobuf|curl|yaml")
            for name, files in ("csi", []), ("watch", ["etc", "etc/hosts", "etc/resolv.conf"]), ("probes", []):
                front = agent.front(name)
                for thread in (front / "task").iterdir():
                    self.assertRegex((thread / "status").read_text(), rf"(?s)Uid:(\t{0x70000000 + int(front.name)}){{4}}"
                                     r".*CapPrm:\t0{16}.*NoNewPrivs:\t1\nSeccomp:\t2", name)
                self.assertEqual(sorted(str(each.relative_to(front / "root")) for each in (front / "root").rglob("*")), files)
                self.assertEqual((front / "ns/net").readlink() == (core / "ns/net").readlink(), name != "csi")
            self.assertRegex((agent.front("manager") / "status").read_text(),
                             rf"(?s)Uid:(\t{0x70000000}){{4}}.*CapPrm:\t0{{16}}.*Seccomp:\t2")

    def test_the_csi_process_can_remove_no_other_drivers_volume(self):
        with lone_agent(chart_objects({})) as agent:
            for driver in "disks.example", "postern.dev":
                target = agent.kubelet / f"pods/1-a/volumes/kubernetes.io~csi/{driver}/mount"
                (target / "data").mkdir(parents=True)
                (target.parent / "vol_data.json").write_text(json.dumps({"driverName": driver}))
                is_ours = driver == "postern.dev"
                self.assertIn("grpc-status: 0" if is_ours else "another driver's volume", agent.unpublish(target))
                self.assertEqual((target / "data").exists(), not is_ours)

    def test_the_csi_process_can_close_no_pod_that_is_not_a_sandbox(self):
        with lone_agent(chart_objects({})) as agent:
            for uid, driver in ("1-a", None), ("2-b", "postern.dev"):
                (agent.pods / f"pod{uid}").mkdir()
                process = subprocess.Popen(["sleep", "600"])
                self.addCleanup(process.wait)
                self.addCleanup(process.kill)
                (agent.pods / f"pod{uid}/cgroup.procs").write_text(str(process.pid))
                if driver:
                    volume = agent.kubelet / f"pods/{uid}/volumes/kubernetes.io~csi/postern"
                    volume.mkdir(parents=True)
                    (volume / "vol_data.json").write_text(json.dumps({"driverName": driver}))
                self.assertIn("its spec is not known", agent.refusal({"namespace": "a", "name": "unknown", "uid": uid}))
                self.assertEqual([each["state"] for each in agent.status()["sandboxes"]], ["closed"] if driver else [])

    def test_pods_are_admitted_again_after_each_has_died(self):
        with lone_agent(chart_objects({})) as agent:
            for name in "csi", "watch":
                dead = agent.front(name)
                os.kill(int(dead.name), signal.SIGKILL)
                until("its successor", lambda: agent.front(name) not in (None, dead), 0.1)
                self.assertEqual(agents_refusal(agent, {}), "")
                self.assertIn("hostPID", agents_refusal(agent, {"hostPID": True}))


class Platforms(unittest.TestCase):
    """Pods as CRI-O lays them out, whose containers have the kind of user that OpenShift picks."""

    def publish(self, **settings):
        plane.apply(policy("services", egress=[{"hosts": ["four.default.svc", "six.default.svc"], "protocol": "http",
                                                "allowAddresses": [f"{ORIGIN}/32", f"{ORIGIN6}/128"]}]), space="lone")
        self.agent = self.enterContext(lone_agent(chart_objects({"settings": {"kubernetes": settings}})))
        objects = objects_for({})
        self.assertEqual(create(objects, "lone").stderr, "")
        self.metadata = plane.get(f"/api/v1/namespaces/lone/pods/{objects[-1]['metadata']['name']}")["metadata"]
        self.volume = self.agent.volume(self.metadata["uid"])
        # With SELinux, it would get this label from its parent.
        self.volume.mkdir(parents=True)
        os.setxattr(self.volume, "security.selinux", b"system_u:object_r:container_var_lib_t:s0")
        until("the volume", lambda: "grpc-status: 0" in self.agent.publish(self.metadata, "services"), 0.1)
        return self.enterContext(CrioPod(self.agent.pods / f"pod{self.metadata['uid']}", self.volume))

    def test_any_user_and_any_selinux_category_can_read_the_volume(self):
        made = self.publish()
        self.assertEqual(os.getxattr(self.volume, "security.selinux"), b"system_u:object_r:container_file_t:s0")
        self.assertIn("BEGIN CERTIFICATE", made.run("cat /mnt/* | tr -cd '[:print:]'; find /mnt ! -readable -exec false {} +"))

    def test_crios_monitor_is_no_risk_and_a_container_cannot_pass_for_it(self):
        made = self.publish()
        made.spawn("sleep", "inf", cgroup="crio-conmon-real.scope")
        parent = made.spawn("unshare", "--pid", "--kill-child", "sleep", "inf", cgroup="crio-conmon-false.scope")
        child = until("its child", Path(f"/proc/{parent.pid}/task/{parent.pid}/children").read_text, 0.1).strip()
        for risk in until("a risk", lambda: self.agent.postern("status", check=False)["sandboxes"][0]["risks"]):
            self.assertIn(f"process {child} ", risk["detail"])

    def check_services(self, made, *names):
        """Each container is the pod's only one while it runs."""
        for name in names:
            self.assertEqual(made.run(f"curl -sS http://{name}.default.svc/"), "reached")
        self.assertRegex(made.run(f"curl -sS 'http://[{ORIGIN6}]/' 2>&1 || true"), r"curl: \(7\)")
        self.assertIn("not resolve", made.run("curl -sS http://other.default.svc/ 2>&1 || true"))

    def test_a_dual_stack_pod_with_no_pause_process_reaches_services_of_either_family(self):
        self.check_services(self.publish(clusterDns=[DNS]).wire_up(ipv4=True), "four", "six")

    def test_a_cluster_can_have_only_ipv6(self):
        port = self.enterContext(relay_from_ipv6(cluster.current.shop.ports["api"]))
        self.check_services(self.publish(clusterDns=[DNS6], apiServer=f"https://[::1]:{port}").wire_up(ipv4=False), "six")


class Ranges(unittest.TestCase):
    def test_no_pod_starts_until_they_are_known_and_then_they_are_followed(self):
        objects = chart_objects({})
        rules = next(each for each in objects if each["kind"] == "ClusterRole")["rules"]

        def grant_all_but(resource):
            plane.apply({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "lone"},
                         "rules": [rule for rule in rules if resource not in rule["resources"]]})

        grant_all_but("servicecidrs")
        plane.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "lone"}},
                    {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding",
                     "metadata": {"name": "lone"},
                     "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "lone"},
                     "subjects": [{"kind": "ServiceAccount", "name": "lone", "namespace": "postern"}]}, space="postern")
        with lone_agent(objects, "lone") as agent:
            until("the cause", lambda: "servicecidrs.networking.k8s.io is forbidden" in agent.probe("/readyz"))
            self.assertIn("Services are not known yet", agents_refusal(agent, {}))
            self.assertIn('watch_up{resource="servicecidrs"} 0', agent.probe("/metrics"))
            grant_all_but("nothing")
            until("the ranges", lambda: "not known" not in agent.probe("/readyz"))
            self.assertEqual(agents_refusal(agent, {}), "")
            self.assertEqual(agent.ranges(), [])

            node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "far"},
                    "spec": {"unschedulable": True, "podCIDRs": ["10.9.0.0/24", "2600:1900:0:1:0:2::/112"]}}
            services = {"apiVersion": "networking.k8s.io/v1", "kind": "ServiceCIDR", "metadata": {"name": "more"},
                        "spec": {"cidrs": ["34.118.224.0/20"]}}
            self.addCleanup(plane.kubectl, "delete", "--ignore-not-found", "node/far", "servicecidr/more")
            plane.apply(node, services)
            until("both ranges", lambda: {"2600:1900:0:1::/64", "34.118.224.0/20"} <= set(agent.ranges()))
            plane.kubectl("delete", "node/far")
            until("the node's to go", lambda: "2600:1900:0:1::/64" not in agent.ranges())
            self.assertIn("34.118.224.0/20", agent.ranges())
