// Processes in real cgroups and namespaces, set up as runtimes and workloads set them up. tests/cluster has
// the real runtimes.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <thread>

#include "agent/control/agent_settings.hpp"
#include "agent/core/pods/containers.hpp"
#include "agent/core/pods/stop.hpp"
#include "agent/kubernetes/watch/objects.hpp"
#include "agent/manager/pods/coverage.hpp"
#include "common/host/process.hpp"
#include "tests/support/scratch.hpp"

namespace postern::kubernetes {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

bool open_packet_socket() {
  return ::socket(AF_PACKET, SOCK_RAW, 0) >= 0;
}

bool open_tun() {
  return ::open("/dev/net/tun", O_RDWR) >= 0;
}

bool add_address() {
  // NOLINTNEXTLINE(cert-env33-c,bugprone-command-processor)
  return std::system(
             "ip link add eth0 up type veth peer name peer && ip address add 192.0.2.2/24 dev eth0") == 0;
}

// The root is a new tmpfs, in the process's own mount namespace.
bool enter_root_with(const char* folder) {
  return ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
         ::mount("root", "/tmp", "tmpfs", 0, nullptr) == 0 && ::chroot("/tmp") == 0 && ::chdir("/") == 0 &&
         fs::create_directories(folder);
}

class Bypass : public testing::Test {
 protected:
  void TearDown() override {
    Cgroup::destroy(top_.path());
    while (::wait(nullptr) > 0) {
    }
  }

  Cgroup make(const fs::path& name) const {
    fs::create_directories(top_.path() / name);
    return Cgroup::open(top_.path() / name);
  }

  // It stays once `prepare` has returned.
  static pid_t start(const Cgroup& cgroup, std::uint64_t namespaces, bool (*prepare)() = nullptr) {
    std::array<int, 2> ends{};
    check(::pipe(ends.data()), "make a pipe");
    const Descriptor reader(ends[0]);
    const Descriptor writer(ends[1]);
    const pid_t pid = fork_into(cgroup, namespaces);
    bool ready = pid == 0 && (prepare == nullptr || prepare());
    if (pid == 0) {
      if (::write(writer.get(), &ready, 1) == 1) ::pause();
      ::_exit(0);
    }
    EXPECT_TRUE(::read(reader.get(), &ready, 1) == 1 && ready);
    return pid;
  }

  MisplacedCgroups misplaced() const { return {top_.path(), {top_.path() / "kubepods"}}; }
  std::string bypass() const { return find_bypass(pod_, misplaced().of("1-a"), true).found; }

  static constexpr std::uint64_t kContainer = CLONE_NEWPID | CLONE_NEWNET;
  Cgroup top_ = Cgroup::make(Cgroup::locate(fmt::format("/postern-test-bypass-{}", ::getpid())));
  Cgroup pod_ = make("kubepods/pod1-a");
  Cgroup container_ = make("kubepods/pod1-a/cri-containerd-c1.scope");
};

TEST_F(Bypass, ASentryIsKnownByItsPacketSocketInANamespaceWithNoAddress) {
  start(container_, kContainer);
  EXPECT_EQ(bypass(), "");
  EXPECT_TRUE(read_runtime_signs(pod_, true).starting);
  const pid_t sentry = start(container_, kContainer, open_packet_socket);
  EXPECT_THAT(bypass(), HasSubstr(fmt::format("process {} runs a network stack", sentry)));
}

TEST_F(Bypass, RdmaDevicesAreFoundInAnyContainer) {
  start(container_, kContainer | CLONE_NEWNS, [] { return enter_root_with("/dev/dri"); });
  EXPECT_FALSE(has_rdma_devices(pod_));
  start(make("kubepods/pod1-a/c2"), kContainer | CLONE_NEWNS,
        [] { return enter_root_with("/dev/infiniband"); });
  EXPECT_TRUE(has_rdma_devices(pod_));
}

TEST_F(Bypass, ASentryThatUsesPtraceStaysInTheNodesPidNamespace) {
  start(container_, CLONE_NEWNET, open_packet_socket);
  EXPECT_THAT(bypass(), HasSubstr("runs a network stack"));
}

TEST_F(Bypass, AVirtualMachineIsKnownByItsDeviceInTheNodesPidNamespace) {
  start(container_, 0);  // as CRI-O's monitor is
  EXPECT_EQ(bypass(), "");
  EXPECT_FALSE(read_runtime_signs(pod_, true).starting);
  const pid_t machine = start(container_, CLONE_NEWNET, open_tun);
  EXPECT_THAT(bypass(), HasSubstr(fmt::format("process {} runs a virtual machine", machine)));
}

TEST_F(Bypass, AWorkloadThatDoesTheSameIsNeither) {
  start(container_, kContainer, [] { return add_address() && open_packet_socket() && open_tun(); });
  start(container_, kContainer | CLONE_NEWUSER, open_packet_socket);
  EXPECT_EQ(bypass(), "");
  EXPECT_FALSE(read_runtime_signs(pod_, true).starting);
}

TEST_F(Bypass, ACgroupOutsideTheKubeletsCountsOnceItHasProcesses) {
  const Cgroup outside = make("elsewhere/burstable/pod1-a/c1");
  start(make("elsewhere/burstable/pod2-b/c1"), 0);
  EXPECT_EQ(bypass(), "");
  start(outside, 0);
  EXPECT_THAT(bypass(), HasSubstr("elsewhere/burstable/pod1-a"));
}

TEST_F(Bypass, ASystemdNameThatWasTakenForAPathCountsAtOnce) {
  make("system.slice/kubepods-burstable-pod1_a.slice:cri-containerd:c1");
  EXPECT_THAT(bypass(), HasSubstr("SystemdCgroup"));
}

TEST_F(Bypass, NoWorkloadOrUserCanFrameAPod) {
  start(make("kubepods/pod2-b/c1/pod1-a:x:y"), 0);
  start(make("user.slice/delegated/pod1-a:x:y"), 0);
  EXPECT_NE(bypass(), "");
  ASSERT_EQ(::chown((top_.path() / "user.slice/delegated").c_str(), 65534, 65534), 0);
  EXPECT_EQ(bypass(), "");
}

TEST_F(Bypass, AStoppedPodIsKilledRemembersWhyAndRunsNothingMore) {
  const Cgroup neighbour = make("kubepods/pod2-b");
  start(neighbour, 0);
  const std::array pids{start(container_, 0), start(make("elsewhere/pod1-a"), 0)};
  stop_pod(pod_, misplaced().of("1-a"), "the cause");
  for (const pid_t pid : pids) {
    int status = 0;
    ASSERT_EQ(::waitpid(pid, &status, 0), pid);
    EXPECT_EQ(WTERMSIG(status), SIGKILL);
  }
  EXPECT_EQ(bypass(), "the cause");
  EXPECT_EQ(why_stopped(neighbour), "");
  EXPECT_TRUE(neighbour.populated());

  const Cgroup next = make("kubepods/pod1-a/next");
  const pid_t again = fork_into(next, 0);
  if (again == 0) ::_exit(0);
  while (next.read("cgroup.events")->find("frozen 1") == std::string::npos) std::this_thread::yield();
  stop_pod(pod_, {}, "the cause");
  int status = 0;
  ASSERT_EQ(::waitpid(again, &status, 0), again);
  EXPECT_EQ(WTERMSIG(status), SIGKILL);
}

TEST_F(Bypass, AShutVolumeIsNeitherThereNorMissing) {
  const Scratch volume;
  const fs::path target = volume.path / "mount";
  make_directory(target / "files", 0755);
  shut_volume(target);
  shut_volume(target);
  // containerd would make a folder that is missing.
  EXPECT_EQ(::access(target.c_str(), F_OK) == 0 ? 0 : errno, ELOOP);
}

TEST_F(Bypass, AContainerWithNoProcessBelowThePodIsAGapOnceItsStatusCannotBeLate) {
  AgentSettings settings = parse_agent_settings("kubernetes: {}", "agent.yaml", "/etc");
  const Scratch pins;
  settings.node.pin_directory = settings.node.worker_cgroup = pins.path;
  ClusterView view;
  const Pod& pod = view.pods.objects[{"space", "pod"}] = read_pod(R"({"metadata":{"uid":"1-a"},
      "spec":{"volumes":[{"name":"v","csi":{"driver":"postern.dev"}}],"containers":[{"volumeMounts":[{"name":"v"}]}]},
      "status":{"initContainerStatuses":[{"name":"ended","containerID":"cri-o://c0","state":{"terminated":{}}}],
                "containerStatuses":[{"name":"main","containerID":"cri-o://c1","state":{"running":{}}}]}})");
  Absences absences;
  settings.kubernetes->cgroup_root = pod_.path().parent_path();
  const CoreSettings node = core_settings(settings);
  const core::Pods pods(node);
  const auto detail = [&] {
    return read_coverage(view, settings, std::bind_front(&core::Pods::inspect, &pods), absences)
        .pods.at(0)
        .detail;
  };
  start(make("kubepods/pod1-a/crio-conmon-c1.scope"), 0);
  EXPECT_THAT(absent_containers(pod.running, pod_), ElementsAre("main"));
  EXPECT_THAT(detail(), testing::Not(HasSubstr("container main")));
  absences.at("c1") -= kStatusLag;
  EXPECT_THAT(detail(), HasSubstr("the container main is said to run"));

  start(container_, 0);
  EXPECT_THAT(detail(), testing::Not(HasSubstr("container main")));
  EXPECT_TRUE(absences.empty());
}

}  // namespace
}  // namespace postern::kubernetes
