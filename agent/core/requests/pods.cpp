#include "agent/core/requests/pods.hpp"

#include "agent/core/datapath/packet/held_device.hpp"
#include "agent/core/files/cgroup_notes.hpp"
#include "agent/core/pods/cgroups.hpp"
#include "agent/core/pods/containers.hpp"
#include "agent/core/pods/gate.hpp"
#include "agent/core/pods/stop.hpp"
#include "common/host/child.hpp"

namespace postern::core {
namespace {

constexpr std::string_view kUnsentNote = "unsent-milliseconds";

// Its containers have no process on the host, and its cgroup's programs see only the runtime.
void read_gated_view(const CoreSettings& settings, const std::string& uid, kubernetes::KernelView& kernel) {
  kernel.is_gated = true;
  const kubernetes::Gate gate(settings, uid);
  const fs::path volumes =
      settings.kubernetes->kubelet_directory / "pods" / uid / "volumes/kubernetes.io~csi";
  const bool has_gate = std::ranges::any_of(
      list_directory(volumes), [&](const std::string& name) { return gate.is_at(volumes / name / "mount"); });
  const HeldDevice device(settings, kernel.cgroup);
  if (!has_gate && kernel.populated) {
    kernel.bypass = "its volume is no longer a gate, so a new sandbox would start unheld";
  } else if (!gate.is_open()) {
    kernel.unproven = "its gate is shut, so no container can start";
  } else if (device.name().empty()) {
    kernel.bypass = "its gate is open, and no device is bound to it";
  } else {
    const postern_binding& binding = device.binding();
    std::ranges::move(device.missing(), std::back_inserter(kernel.missing));
    kernel.open = binding.sandbox.generation != 0;
    kernel.device = fmt::format("{}, held at its device {} by {}", binding.tap != 0 ? "kata" : "gvisor",
                                printable(device.name()), has_tcx() ? "tcx" : "tc filters");
  }
}

// A link with an absolute target would otherwise be followed in the agent's own file system.
std::optional<std::string> read_on_host(fs::path file) {
  const fs::path root = "/proc/1/root";
  std::error_code plain;
  for (int links = 0; links < 8 && fs::is_symlink(root / file.relative_path(), plain); ++links)
    file = (file.parent_path() / fs::read_symlink(root / file.relative_path(), plain)).lexically_normal();
  return try_read_file(root / file.relative_path());
}

}  // namespace

Pods::Pods(const CoreSettings& settings) : settings_(settings) {
  if (!settings.kubernetes) return;
  root_ = kubernetes::find_pods_root(cluster());
  misplaced_.emplace(Cgroup::locate("/"), std::vector{root_, settings.worker_cgroup});
}

const CoreSettings::Kubernetes& Pods::cluster() const {
  if (!settings_.kubernetes) throw Error("this agent has no pods: its settings have no `kubernetes`");
  return *settings_.kubernetes;
}

bool Pods::is_pod(const fs::path& cgroup) const {
  return settings_.kubernetes && kubernetes::is_pod_cgroup(root_, cgroup);
}

std::optional<Cgroup> Pods::cgroup_of(const std::string& uid) const {
  cluster();
  return kubernetes::open_pod_cgroup(root_, uid);
}

PodsFacts Pods::open() {
  cluster();
  changes_.emplace().watch_top(Cgroup::locate("/"));
  return {root_, duplicate(changes_->fd())};
}

void Pods::watch(const std::string& uid) {
  if (const auto pod = cgroup_of(uid)) changes_.value().watch(uid, pod->path());
}

void Pods::require_fit_runtime(const std::vector<std::string>& not_crio,
                               const std::vector<std::string>& well_placed) const {
  for (const std::string& uid : not_crio) {
    if (const auto pod = cgroup_of(uid); pod && kubernetes::runs_under_crio(*pod)) {
      throw Error(
          "the node runs CRI-O, which would start a gVisor or Kata pod's containers before they are held. If "
          "its runtime shares the host's network stack, list its class in runtimeClasses");
    }
  }
  for (const std::string& uid : well_placed) {
    for (const Cgroup& cgroup : misplaced_.value().of(uid)) {
      if (cgroup.populated()) throw Error("{}", kubernetes::explain_misplaced(cgroup));
    }
  }
}

kubernetes::RuntimeSigns Pods::find_bypass(const std::string& uid, bool host_users) const {
  const auto pod = cgroup_of(uid);
  return pod ? kubernetes::find_bypass(*pod, misplaced_->of(uid), host_users) : kubernetes::RuntimeSigns();
}

bool Pods::is_stopped(const std::string& uid) const {
  const auto pod = cgroup_of(uid);
  return pod && !kubernetes::why_stopped(*pod).empty();
}

bool Pods::stop(const std::string& uid, const std::string& why) const {
  const auto pod = cgroup_of(uid);
  if (!pod) return false;
  const bool is_news = kubernetes::why_stopped(*pod).empty();
  kubernetes::stop_pod(*pod, misplaced_->of(uid), why);
  return is_news;
}

void Pods::kill(const std::string& uid) const {
  if (const auto pod = cgroup_of(uid); pod && kubernetes::is_gated(*pod)) pod->write("cgroup.kill", "1");
}

void Pods::mark_gated(const std::string& uid) const {
  if (const auto pod = cgroup_of(uid)) kubernetes::mark_gated(*pod);
}

std::chrono::milliseconds Pods::unsent_for(const std::string& uid) const {
  const auto pod = cgroup_of(uid);
  return std::chrono::milliseconds(pod ? parse_decimal(read_note(*pod, kUnsentNote)).value_or(0) : 0);
}

void Pods::note_unsent_for(const std::string& uid, std::chrono::milliseconds time) const {
  if (const auto pod = cgroup_of(uid)) write_note(*pod, kUnsentNote, std::to_string(time.count()));
}

bool Pods::has_several_processes(const std::string& uid) const {
  const auto pod = cgroup_of(uid);
  return pod && pod->processes(2).size() > 1;
}

kubernetes::PodNetwork Pods::find_network(const std::string& uid, std::uint64_t present,
                                          bool host_users) const {
  const auto pod = cgroup_of(uid);
  if (!pod || !pod->populated()) return {.unchanged = true};
  return kubernetes::find_pod_network(*pod, present, host_users);
}

std::optional<kubernetes::KernelView> Pods::inspect(const PodQuestion& pod) const {
  const std::optional<Cgroup> cgroup = cgroup_of(pod.uid);
  if (!cgroup) return std::nullopt;
  kubernetes::KernelView kernel = kubernetes::read_kernel_view(settings_, *cgroup);
  if (!pod.mounts_volume) return kernel;
  kernel.bypass = kubernetes::find_bypass(*cgroup, misplaced_->of(pod.uid), pod.host_users).found;
  if (!kubernetes::why_stopped(*cgroup).empty()) kernel.bypass = "it was killed, since " + kernel.bypass;
  if (!kernel.bypass.empty()) return kernel;
  if (kubernetes::is_gated(*cgroup)) {
    read_gated_view(settings_, pod.uid, kernel);
  } else if (kubernetes::has_rdma_devices(*cgroup)) {
    kernel.bypass = "a container has RDMA devices, in /dev/infiniband, which go round the programs";
  } else {
    kernel.absent = kubernetes::absent_containers(pod.running, *cgroup);
  }
  return kernel;
}

NodeResolverFiles Pods::resolvers() const {
  const fs::path& named = cluster().node_resolv_conf;
  if (!named.empty()) return {try_read_file("/etc/resolv.conf"), read_on_host(named)};
  return {try_read_file("/etc/resolv.conf"), read_on_host("/etc/resolv.conf"),
          read_on_host("/run/systemd/resolve/resolv.conf")};
}

}  // namespace postern::core
