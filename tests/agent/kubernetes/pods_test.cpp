// What the agent works out about a pod: whether it can be held, its cgroup, resolver, binding and coverage.
#include <gmock/gmock.h>
#include <hooks.skel.h>

#include "agent/control/agent_settings.hpp"
#include "agent/core/pods/cgroups.hpp"
#include "agent/core/pods/network.hpp"
#include "agent/kubernetes/watch/objects.hpp"
#include "agent/manager/pods/binding.hpp"
#include "agent/manager/pods/checks.hpp"
#include "agent/manager/pods/coverage.hpp"
#include "agent/manager/pods/resolvers.hpp"
#include "agent/status/metrics.hpp"
#include "tests/support/scratch.hpp"

namespace postern::kubernetes {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

Pod pod_with(std::string_view spec, std::string_view annotations = "") {
  return read_pod(fmt::format(R"({{"metadata":{{"namespace":"space","name":"pod","annotations":{{{}}}}},
                                   "spec":{{{}}}}})",
                              annotations, spec));
}

std::string with_context(std::string_view context, std::string_view kind = "containers") {
  return fmt::format(R"("{}":[{{"name":"c","securityContext":{{{}}}}}])", kind, context);
}

AgentSettings settings_of(std::string_view text) {
  return parse_agent_settings(text, "agent.yaml", "/etc");
}

const AgentSettings& usual() {
  static const AgentSettings kSettings =
      settings_of("kubernetes: {runtimeClasses: [crun], allowHostPaths: [/srv/shared/]}");
  return kSettings;
}

TEST(PodChecks, NameWhatWouldLetAPodPast) {
  for (const auto& [spec, cause] : std::vector<std::pair<std::string, std::string>>{
           {R"("hostNetwork":true)", "hostNetwork"},
           {R"("hostPID":true)", "hostPID"},
           {R"("hostIPC":true)", "hostIPC"},
           {R"("runtimeClassName":"gvisor")", "runtime class \"gvisor\""},
           {R"("volumes":[{"hostPath":{"path":"/"}}])", "hostPath"},
           {R"("volumes":[{"hostPath":{"path":"/srv/shared-not"}}])", "hostPath"},
           {R"("volumes":[{"hostPath":{"path":"/srv/shared/link"}}])", "hostPath"},
           {R"("volumes":[{"hostPath":{"path":"/srv/shared/../../run"}}])", "hostPath"},
           {R"("volumes":[{"csi":{"driver":"postern.dev"}},{"csi":{"driver":"postern.dev"}}])", "several"},
           {R"("initContainers":[{"name":"linkerd-proxy"}])", "service mesh"},
           {with_context(R"("privileged":true)"), "privileged"},
           {with_context(R"("privileged":true)", "initContainers"), "privileged"},
           {with_context(R"("privileged":true)", "ephemeralContainers"), "privileged"},
           {with_context(R"("capabilities":{"add":["CAP_SYS_ADMIN"]})"), "CAP_SYS_ADMIN"},
           {with_context(R"("capabilities":{"add":["net_admin"]})"), "net_admin"},
           {with_context(R"("capabilities":{"add":["ALL"]})"), "ALL"}}) {
    EXPECT_THAT(why_not_holdable(pod_with(spec), usual(), true), HasSubstr(cause)) << spec;
  }
  for (const char* annotation :
       {R"("sidecar.istio.io/status":"{}")", R"("ambient.istio.io/redirection":"enabled")",
        R"("io.kubernetes.cri.untrusted-workload":"true")"})
    EXPECT_NE(why_not_holdable(pod_with("", annotation), usual(), true), "") << annotation;
}

TEST(PodChecks, AdmitWhatTheNodeAllows) {
  for (const std::string& spec : std::vector<std::string>{
           with_context(""), with_context(R"("capabilities":{"add":["CHOWN","NET_RAW"]})"),
           R"("runtimeClassName":"crun")", R"("volumes":[{"hostPath":{"path":"/srv/shared/"}}])"})
    EXPECT_EQ(why_not_holdable(pod_with(spec), usual(), true), "") << spec;
}

TEST(PodChecks, GateEachClassThatIsNotListed) {
  const auto stack = [](std::string_view name, std::string_view more = "") {
    return stack_of(
        pod_with(fmt::format(R"("runtimeClassName":"{}")", name)),
        *settings_of(fmt::format("kubernetes: {{runtimeClasses: [crun], kataClasses: [vm], {}}}", more))
             .kubernetes);
  };
  EXPECT_EQ(stack(""), std::nullopt);
  EXPECT_EQ(stack("crun"), std::nullopt);
  EXPECT_EQ(stack("vm"), Stack::kata);
  EXPECT_EQ(stack("kata"), Stack::gvisor);
  EXPECT_EQ(stack("", "gatePodsWithNoClass: true"), Stack::gvisor);
  EXPECT_EQ(stack("crun", "gatePodsWithNoClass: true"), std::nullopt);
  EXPECT_THAT(error_of([] { settings_of("kubernetes: {runtimeClasses: [a], kataClasses: [a]}"); }),
              HasSubstr("runtimeClasses too"));
}

TEST(PodChecks, AGatedPodNeedsTheWholeVolumeAndItsRuntimesOwnWiring) {
  const auto causes = [](std::string_view mount, std::string_view annotation = "") {
    const std::string spec = fmt::format(
        R"("runtimeClassName":"gvisor","volumes":[{{"name":"v","csi":{{"driver":"postern.dev"}}}}],)"
        R"("containers":[{{"name":"c","volumeMounts":[{{{}}}]}}])",
        mount);
    return why_not_holdable(pod_with(spec, annotation), usual(), false, true);
  };
  const char* whole = R"("name":"v")";
  for (const char* annotation : {"", R"("dev.gvisor.spec.mount.tmp.share":"pod")",
                                 R"("dev.gvisor.internal.seccomp.c":"RuntimeDefault")",
                                 R"("io.katacontainers.config.hypervisor.default_memory":"512")"})
    EXPECT_EQ(causes(whole, annotation), "") << annotation;
  for (const char* mount :
       {R"("name":"other")", R"("name":"v","subPath":"ca.pem")", R"~("name":"v","subPathExpr":"$(A)")~"})
    EXPECT_THAT(causes(mount), HasSubstr("must mount the postern volume")) << mount;
  for (const std::string name :
       {"dev.gvisor.flag.network", "io.katacontainers.config.hypervisor.kernel_params",
        "io.katacontainers.config.runtime.internetworking_model"})
    EXPECT_THAT(causes(whole, fmt::format(R"("{}":"x")", name)), HasSubstr(name));
}

TEST(PodChecks, AllowedHostPathsCannotNest) {
  EXPECT_THAT(error_of([] { settings_of("kubernetes: {allowHostPaths: [/a/b, /a]}"); }), HasSubstr("nests"));
}

TEST(PodChecks, WithNoFamilyGuardAPodMustDropNetRawAndHaveSeccomp) {
  const auto causes = [](std::string_view context, const AgentSettings& settings = usual()) {
    return why_not_holdable(pod_with(R"("securityContext":{"seccompProfile":{"type":"Localhost",
                                         "localhostProfile":"postern.dev/sandbox.json"}},)" +
                                     with_context(context)),
                            settings, false);
  };
  EXPECT_EQ(causes(R"("capabilities":{"drop":["ALL"]})"), "");
  EXPECT_EQ(causes(R"("capabilities":{"drop":["NET_RAW"]})"), "");
  for (const char* context : {"", R"("capabilities":{"drop":["CAP_NET_RAW"]})",
                              R"("capabilities":{"drop":["ALL"],"add":["NET_RAW"]})"})
    EXPECT_THAT(causes(context), HasSubstr("has NET_RAW")) << context;
  EXPECT_THAT(causes(R"("capabilities":{"drop":["ALL"]},"seccompProfile":{"type":"Unconfined"})"),
              HasSubstr("no seccomp profile"));
  EXPECT_EQ(causes("", settings_of("acceptRisks: [packet-sockets]\nkubernetes: {}")), "");
}

TEST(PodChecks, WithNoFamilyGuardOnlyAProfileThatStopsVsockWillDo) {
  for (const char* kind : {"containers", "initContainers", "ephemeralContainers"}) {
    const auto with = [&](std::string_view profile) {
      return pod_with(with_context(
          fmt::format(R"("capabilities":{{"drop":["ALL"]}},"seccompProfile":{{{}}})", profile), kind));
    };
    const Pod by_default = with(R"("type":"RuntimeDefault")");
    const Pod own = with(R"("type":"Localhost","localhostProfile":"own.json")");
    EXPECT_THAT(why_not_holdable(by_default, usual(), false), HasSubstr("postern.dev/sandbox.json"));
    EXPECT_THAT(why_not_holdable(own, usual(), false), HasSubstr("seccompProfiles"));
    EXPECT_EQ(why_not_holdable(by_default, usual(), true) + why_not_holdable(own, usual(), true), "");
    EXPECT_EQ(why_not_holdable(own, settings_of("kubernetes: {seccompProfiles: [own.json]}"), false), "");
    EXPECT_EQ(
        why_not_holdable(by_default, settings_of("acceptRisks: [socket-families]\nkubernetes: {}"), false),
        "");
  }
}

TEST(PodChecks, AnAdmittedPodKeepsItsNetworkUnlessItGainsAWayOut) {
  const auto with_debugger = [](std::string_view profile) {
    return pod_with(fmt::format(
        R"("securityContext":{{"seccompProfile":{{"type":"RuntimeDefault"}}}},
        "containers":[{{"name":"first","resources":{{"limits":{{"a.test/b":"1"}}}},
                        "securityContext":{{"capabilities":{{"drop":["ALL"]}}}}}}],{})",
        with_context(fmt::format(R"("capabilities":{{"drop":["ALL"]}}{})", profile), "ephemeralContainers")));
  };
  EXPECT_THAT(why_not_holdable(with_debugger(""), usual(), false),
              AllOf(HasSubstr("a.test/b"), HasSubstr("vsock")));
  EXPECT_EQ(why_to_deny(with_debugger(""), usual(), false), "");
  for (const char* profile : {R"(,"seccompProfile":{"type":"Unconfined"})",
                              R"(,"seccompProfile":{"type":"Localhost","localhostProfile":"own.json"})"})
    EXPECT_THAT(why_to_deny(with_debugger(profile), usual(), false), HasSubstr("the container c has"));
}

// tests/cluster/test_lone_agent.py has the cases that an API server takes today.
TEST(PodChecks, FindADeviceWhereverAResourceCanStand) {
  for (const char* form : {R"("resources":{{"limits":{{"{}":"1"}}}})",
                           R"("ephemeralContainers":[{{"resources":{{"requests":{{"{}":"1"}}}}}}])"}) {
    const auto causes = [&](std::string_view name) {
      return why_not_holdable(pod_with(fmt::format(fmt::runtime(form), name)), usual(), true);
    };
    EXPECT_THAT(causes("rdma/hca"), HasSubstr("rdma/hca"));
    EXPECT_EQ(causes("nvidia.com/gpu"), "");
  }
  EXPECT_THAT(error_of([] { settings_of("kubernetes: {deviceClasses: ['*.nvidia.com']}"); }),
              HasSubstr("prefix"));
}

TEST(PodChecks, AClaimThatHasNotBeenReadIsRefused) {
  const auto causes = [](std::string_view status) {
    return why_not_holdable(
        read_pod(fmt::format(
            R"({{"spec":{{"resourceClaims":[{{"name":"a","resourceClaimTemplateName":"t"}}]}},"status":{{{}}}}})",
            status)),
        usual(), true);
  };
  const std::string needs_none = R"("resourceClaimStatuses":[{"name":"a"}])";
  EXPECT_EQ(causes(needs_none), "");
  EXPECT_THAT(causes(""), HasSubstr("has not been made yet"));
  EXPECT_THAT(causes(needs_none + R"(,"extendedResourceClaimStatus":{"resourceClaimName":"extended"})"),
              HasSubstr("\"extended\" was not found"));
}

TEST(PodCgroups, AreFoundUnderBothDriversEveryClassAndNestedRoots) {
  for (const auto& [root, below] : std::vector<std::pair<std::string, std::string>>{
           {"kubepods", "pod1-a"},
           {"kubepods", "burstable/pod1-a"},
           {"kubelet/kubepods", "besteffort/pod1-a"},
           {"kubepods.slice", "kubepods-pod1_a.slice"},
           {"kubepods.slice", "kubepods-burstable.slice/kubepods-burstable-pod1_a.slice"},
           {"system.slice/docker-1.scope/kubelet.slice/kubelet-kubepods.slice",
            "kubelet-kubepods-besteffort.slice/kubelet-kubepods-besteffort-pod1_a.slice"}}) {
    const Scratch mount;
    const fs::path pod = mount.path / root / below;
    fs::create_directories(pod / "container");
    EXPECT_EQ(find_pods_root(mount.path, pod / "container"), mount.path / root);
    EXPECT_EQ(find_pods_root(mount.path, mount.path), mount.path / root);
    EXPECT_EQ(find_pod_cgroup(mount.path / root, "1-a"), pod);
    EXPECT_EQ(find_pod_cgroup(mount.path / root, "1"), std::nullopt);
  }
}

TEST(PodCgroups, OneThatAWorkloadMadeIsNeverTaken) {
  const Scratch mount;
  const fs::path root = mount.path / "kubepods";
  fs::create_directories(root / "burstable/podhostile/container/kubepods/podvictim");
  EXPECT_EQ(find_pods_root(mount.path, mount.path), root);
  EXPECT_EQ(find_pod_cgroup(root, "victim"), std::nullopt);
  EXPECT_EQ(find_pod_cgroup(root, "hostile/container"), std::nullopt);
}

TEST(PodCgroups, AmongSeveralRootsOnlyTheAgentsOwnWillDo) {
  const Scratch mount;
  EXPECT_THAT(error_of([&] { find_pods_root(mount.path, mount.path); }), HasSubstr("no kubepods cgroup"));
  const fs::path inner = mount.path / "kubepods/podnode/container/kubepods";
  fs::create_directories(inner / "podagent");
  fs::create_directories(mount.path / "other/kubepods");
  EXPECT_EQ(find_pods_root(mount.path, inner / "podagent"), inner);
  EXPECT_THAT(error_of([&] { find_pods_root(mount.path, mount.path); }), HasSubstr("kubernetes.cgroupRoot"));
}

TEST(PodResolvers, FollowTheSpec) {
  const NodeResolvers node{{*Endpoint::parse("10.96.0.10", 53)}, {*Endpoint::parse("192.0.2.1", 53)}};
  const auto servers = [&](std::string_view spec) {
    std::string text;
    for (const Endpoint& server : resolvers_for(pod_with(spec), node)) text += server.address.text() + " ";
    return text;
  };
  EXPECT_EQ(servers(R"("dnsPolicy":"ClusterFirst")"), "10.96.0.10 ");
  EXPECT_EQ(servers(R"("dnsPolicy":"Default")"), "192.0.2.1 ");
  EXPECT_EQ(servers(R"("dnsPolicy":"None","dnsConfig":{"nameservers":["fd00::1"]})"), "fd00::1 ");
  EXPECT_EQ(servers(R"("dnsConfig":{"nameservers":["10.96.0.10","10.0.0.1","10.0.0.2","10.0.0.3"]})"),
            "10.96.0.10 10.0.0.1 10.0.0.2 ");
  EXPECT_THAT(error_of([] { resolvers_for(pod_with(""), {}); }), HasSubstr("kubernetes.clusterDns"));
}

TEST(PodResolvers, CompleteAServicesNameAsThePodWould) {
  const NodeResolvers node{
      .cluster_domain = cluster_domain_in(
          "nameserver 10.96.0.10\nsearch postern.svc.c.test svc.c.test c.test corp.test\noptions ndots:5\n")};
  EXPECT_THAT(search_domains_for(pod_with(R"("dnsConfig":{"searches":["own.test.",".","c.test"]})"), node),
              ElementsAre("space.svc.c.test", "svc.c.test", "c.test", "own.test"));
  EXPECT_THAT(search_domains_for(pod_with(R"("dnsPolicy":"Default")"), node), ElementsAre());
  EXPECT_EQ(cluster_domain_in("search a.test b.test c.test\n"), "");
}

TEST(PodNetworks, HaveOnlyIpv6WithAGlobalAddressAndNoIpv4Route) {
  const std::string local = "fe800000000000000000000000000001 02 40 20 80     eth0\n";
  const std::string global = local + "fd000000000000000000000000000005 02 40 00 80     eth0\n";
  EXPECT_TRUE(is_ipv6_only("Iface\tDestination\n", global));
  EXPECT_FALSE(is_ipv6_only("Iface\tDestination\neth0\t00000000\n", global));
  EXPECT_FALSE(is_ipv6_only("Iface\tDestination\n", local));
}

TEST(Bindings, AVolumeRefusesAMisspeltAttribute) {
  EXPECT_THAT(error_of([] { read_volume({{"policy", "a"}, {"switchto", "b"}}); }), HasSubstr("switchTo"));
  EXPECT_THAT(error_of([] { read_volume({{"policy", " "}}); }), HasSubstr("names no policy"));
}

TEST(Bindings, GoOnlyWhereTheVolumeAllows) {
  const Volume volume = read_volume({{"policy", "idle"}, {"switchTo", "build, review\n"}, {"set.team", "a"}});
  const auto refusal = [&](const Attributes& annotations) {
    return error_of([&] { require_allowed(binding_in(annotations), volume); });
  };
  EXPECT_EQ(refusal({{"postern.dev/run-id", "7"}}), "");
  EXPECT_EQ(refusal({{"postern.dev/policy", "idle"}}), "");
  EXPECT_EQ(refusal({{"postern.dev/policy", "review"}, {"postern.dev/set.repository", "x"}}), "");
  EXPECT_THAT(refusal({{"postern.dev/policy", "open"}}), HasSubstr("lists [build, review]"));
  EXPECT_THAT(refusal({{"postern.dev/set.host", "x"}}), HasSubstr("only together with a policy"));
  EXPECT_THAT(refusal({{"postern.dev/policy", "idle"}, {"postern.dev/set.host", "x"}}),
              HasSubstr("switchTo"));
  EXPECT_THAT(refusal({{"postern.dev/policy", "build"}, {"postern.dev/set.team", "b"}}),
              HasSubstr("fixed by the volume"));
}

TEST(Bindings, ASecretIsNeededAtFirstAndLaterRevokedOrKept) {
  const std::vector<Credential> credentials{{.name = "api", .secret = "key"}};
  const Secrets held{{"key", Secret("old")}};
  std::string complaints;
  const auto value = [&](const Secrets& offered, const Secrets& holds) {
    const Secrets secrets = secrets_for(credentials, offered, holds, complaints);
    EXPECT_EQ(secrets.size(), 1);
    return std::string(secrets.at("key").reveal());
  };
  EXPECT_EQ(value({{"key", Secret("new\n")}, {"unused", Secret("x")}}, {}), "new");
  EXPECT_THAT(error_of([&] { value({{"key", Secret("\n")}}, {}); }), HasSubstr("needs the secret \"key\""));
  EXPECT_EQ(value({{"key", Secret("")}}, held), "");
  EXPECT_EQ(value({}, held), "");
  EXPECT_EQ(complaints, "");
  EXPECT_EQ(value({{"key", Secret(std::string("bad\0value", 9))}}, held), "old");
  EXPECT_THAT(complaints, AllOf(HasSubstr("last value stays"), testing::Not(HasSubstr("bad"))));
}

TEST(CoverageReport, LooksForTheHooksThatTheProgramsUse) {
  std::size_t size = 0;
  const void* bytes = hooks_bpf__elf_bytes(&size);
  const std::unique_ptr<bpf_object, decltype(&::bpf_object__close)> object(
      ::bpf_object__open_mem(bytes, size, nullptr), ::bpf_object__close);
  ASSERT_TRUE(object);
  std::set<std::uint32_t> used;
  for (bpf_program* program = nullptr;
       (program = ::bpf_object__next_program(object.get(), program)) != nullptr;) {
    if (!std::string_view(::bpf_program__name(program)).starts_with("worker_"))
      used.insert(::bpf_program__expected_attach_type(program));
  }
  EXPECT_THAT(missing_hooks(used), ElementsAre());
  EXPECT_EQ(missing_hooks({}).size(), used.size());
}

TEST(CoverageReport, GoesByTheKernelAndNotByTheSpec) {
  const std::string listed = R"("volumes":[{"name":"v","csi":{"driver":"postern.dev"}}])";
  const std::string mounted = listed + R"(,"containers":[{"name":"c","volumeMounts":[{"name":"v"}]}])";
  const KernelView whole{.populated = true, .programs = 16, .family_guard = true, .open = true};
  const KernelView bare{.populated = true, .missing = {"egress"}};
  const auto verdict = [](const std::string& spec, const std::optional<KernelView>& kernel,
                          const char* phase = "Running", bool labelled = false) {
    ClusterView view;
    (view.pods.objects[{"space", "pod"}] = pod_with(spec)).phase = phase;
    if (labelled) view.namespaces.objects[{"", "space"}] = {};
    const Coverage coverage = judge_coverage(view, usual(), [&](const Pod&) { return kernel; });
    if (coverage.pods.empty()) return std::string("not listed");
    const bool gap = coverage.pods[0].state == Cover::gap;
    EXPECT_THAT(prometheus_text({.coverage = coverage}),
                HasSubstr(fmt::format("\npostern_coverage_gaps {:d}\n", gap)));
    return fmt::format("{}: {}", cover_name(coverage.pods[0].state), coverage.pods[0].detail);
  };
  EXPECT_THAT(verdict(mounted, whole), HasSubstr("enforced: "));
  EXPECT_THAT(verdict(mounted, KernelView{.programs = 16, .family_guard = true}), HasSubstr("closed: "));
  EXPECT_THAT(verdict(mounted, KernelView{.missing = {"egress"}}, "Pending"), HasSubstr("pending: "));
  EXPECT_THAT(verdict(mounted, bare), HasSubstr("gap: it runs with none"));
  EXPECT_THAT(verdict(mounted, bare, "Succeeded"), HasSubstr("gap: "));
  EXPECT_THAT(verdict(mounted, std::nullopt), HasSubstr("gap: it is said to run"));
  EXPECT_THAT(verdict(listed, bare), HasSubstr("gap: no container mounts"));
  EXPECT_THAT(verdict(mounted + "," + with_context(R"("privileged":true)", "ephemeralContainers"), whole),
              HasSubstr("gap: the programs are attached, but"));
  EXPECT_THAT(verdict("", bare, "Running", true), HasSubstr("gap: its namespace requires"));
  EXPECT_EQ(verdict("", bare), "not listed");
  EXPECT_EQ(verdict(mounted, std::nullopt, "Succeeded"), "not listed");
}

}  // namespace
}  // namespace postern::kubernetes
