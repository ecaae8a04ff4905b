#include "agent/kubernetes/front.hpp"

#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include "agent/control/metrics.hpp"
#include "agent/control/probe_server.hpp"
#include "agent/control/server.hpp"
#include "agent/core/leases/ledger.hpp"
#include "agent/core/lifecycle/node.hpp"
#include "agent/kubernetes/coverage/coverage.hpp"
#include "agent/kubernetes/csi/service.hpp"
#include "agent/kubernetes/driver.hpp"
#include "agent/kubernetes/pods/cgroups.hpp"
#include "agent/kubernetes/pods/seccomp.hpp"
#include "common/host/network_namespace.hpp"
#include "common/json_codec.hpp"
#include "common/url/url.hpp"

namespace postern::kubernetes {
namespace {

using namespace std::chrono_literals;

// Otherwise pins and workers would end with the agent's container, and every sandbox be set free.
void require_host_view(const NodeSettings& node) {
  if (std::getenv("KUBERNETES_SERVICE_HOST") == nullptr) return;
  if (namespace_number("/proc/1/ns/mnt") == namespace_number("/proc/self/ns/mnt"))
    throw Error("the agent's pod needs hostPID: true");
  for (const fs::path& directory : {node.pin_directory, private_directory(node)}) {
    struct stat own{};
    struct stat host{};
    if (::stat(directory.c_str(), &own) == 0 &&
        ::stat(("/proc/1/root" + directory.native()).c_str(), &host) == 0 && own.st_dev == host.st_dev)
      continue;
    throw Error(
        "the host does not see what is mounted at {}, so it would not outlive this pod: mount the host's "
        "folder at the same path, with mountPropagation: Bidirectional",
        directory.native());
  }
}

// An upgrade keeps the DaemonSet. Once it is uninstalled, the agent's role and account go too.
bool is_uninstalled(const ApiServer& server, std::string_view daemon_set) {
  const std::vector<std::string_view> parts = split(daemon_set, "/");
  try {
    const std::string target = fmt::format("/apis/apps/v1/namespaces/{}/daemonsets/{}",
                                           percent_encode(parts.at(0)), percent_encode(parts.at(1)));
    return is_being_deleted(ApiClient(server).get(target, 5s));
  } catch (const ApiRefusal& refusal) {
    return refusal.status() == 401 || refusal.status() == 403 || refusal.status() == 404;
  } catch (const Error& error) {
    spdlog::warn("cannot tell whether postern is being uninstalled, so its sandboxes go on serving: {}",
                 error.what());
    return false;
  }
}

class ClusterFront final : public Front {
 public:
  ClusterFront(EventLoop& loop, Node& node, AuditLog& audit, const AgentSettings& settings)
      : audit_(audit),
        node_metrics_(node),
        settings_(settings),
        server_(find_api_server(*settings.kubernetes)),
        pods_root_(find_pods_root(*settings.kubernetes)),
        events_(server_, settings.node.name),
        driver_(loop, {node, settings, view_, [this](Event event) { events_.raise(std::move(event)); }},
                pods_root_),
        watch_(
            loop, server_, settings, view_, [this](const std::string& space) { driver_.reconcile(space); },
            [&node](std::vector<Cidr> ranges) { node.set_cluster_ranges(std::move(ranges)); }),
        probes_(loop, settings.kubernetes->listen, [this](std::string_view path) { return probe(path); }),
        survey_timer_(loop),
        csi_(loop, settings.kubernetes->kubelet_directory, settings.node.name,
             {[this](const Publication& publication) { driver_.publish(publication); },
              [this](const fs::path& target) { driver_.unpublish(target); }}) {
    audit_.observe(
        [this](const Subject& subject, const FlowEvent& event) { driver_.consider(subject.uid, event); });
    survey();
  }
  ClusterFront(const ClusterFront&) = delete;
  ClusterFront& operator=(const ClusterFront&) = delete;
  ~ClusterFront() override { audit_.observe({}); }

  std::optional<ControlReply> answer(const ControlRequest& request) override {
    const std::vector<std::string_view> path = split(request.target, "/");
    if (path.size() != 4 || path[0] != "v1" || path[1] != "pods") return std::nullopt;
    if (request.method != "PATCH") return error_reply(405, "a pod takes only PATCH");
    try {
      const auto change = decode_json<SandboxSettings>(request.body);
      require_only_binding(change);
      PodSandbox& pod = driver_.find(percent_decode(path[2]), percent_decode(path[3]));
      pod.bind(change);
      return ControlReply{200, encode_json(pod.sandbox()->status())};
    } catch (const StillMinting&) {
      throw;  // the control server asks again
    } catch (const NotFound& error) {
      return error_reply(404, error.what());
    } catch (const std::exception& error) {
      return error_reply(400, error.what());
    }
  }

  void leave() override {
    const std::string& daemon_set = settings_.kubernetes->daemon_set;
    if (!daemon_set.empty() && is_uninstalled(server_, daemon_set))
      driver_.deny_all("Uninstalled", "postern is uninstalled");
  }

 private:
  static void require_only_binding(SandboxSettings change) {
    change.policy = change.run_id = std::nullopt;
    change.parameters.clear();
    change.secrets.clear();
    if (encode_json(change) != encode_json(SandboxSettings{}))
      throw Error(
          "a pod takes only --policy, --set, --run-id and --secret: name its sandbox to change anything "
          "else");
  }

  ControlReply probe(std::string_view path) {
    if (path == "/healthz") return {200, "ok\n"};
    if (path == "/metrics") return {200, node_metrics_.text() + metrics()};
    if (path != "/readyz") return {404, "there are /healthz, /readyz and /metrics\n"};
    // Once it has its lists, an agent can do its work while the API server is away.
    if (!view_.listed()) return {503, "the API server has not answered yet: see the agent's log\n"};
    if (const std::string why = view_.why_ranges_unknown(); !why.empty()) return {503, why + "\n"};
    return csi_.trouble().empty() ? ControlReply{200, "ok\n"} : ControlReply{503, csi_.trouble() + "\n"};
  }

  std::string metrics() const {
    return fmt::format(
        "{}"
        "# HELP postern_republish_overdue_pods Pods whose Secret the kubelet has stopped sending.\n"
        "# TYPE postern_republish_overdue_pods gauge\n"
        "postern_republish_overdue_pods {}\n"
        "# HELP postern_api_watch_up Whether changes arrive from the API server.\n"
        "# TYPE postern_api_watch_up gauge\n"
        "postern_api_watch_up{{resource=\"pods\"}} {:d}\n"
        "postern_api_watch_up{{resource=\"egresspolicies\"}} {:d}\n"
        "postern_api_watch_up{{resource=\"namespaces\"}} {:d}\n"
        "postern_api_watch_up{{resource=\"nodes\"}} {:d}\n"
        "postern_api_watch_up{{resource=\"servicecidrs\"}} {:d}\n"
        "# HELP postern_events_dropped_total Events that never reached the API server.\n"
        "# TYPE postern_events_dropped_total counter\n"
        "postern_events_dropped_total {}\n",
        coverage_ ? coverage_metrics(*coverage_) : "", driver_.overdue(), view_.pods.trouble.empty(),
        view_.policies.trouble.empty(), view_.namespaces.trouble.empty(), view_.nodes.trouble.empty(),
        view_.services.trouble.empty(), events_.dropped());
  }

  void survey() {
    survey_timer_.start(2 * settings_.node.check_interval, [this] { survey(); });
    // If this one fails, the metric goes, instead of standing at its last value.
    coverage_.reset();
    if (!view_.listed()) return;
    coverage_ = read_coverage(view_, settings_, pods_root_, absences_);
    // The watch lags behind the kernel, so a gap gets its Event only when it is seen again.
    std::map<std::string, unsigned> sightings;
    for (const PodCoverage& pod : coverage_->pods) {
      if (pod.state == Cover::gap && (sightings[pod.uid] = sightings_[pod.uid] + 1) == 2)
        events_.raise({{pod.space, pod.name, pod.uid}, "CoverageGap", pod.detail});
    }
    sightings_ = std::move(sightings);
    // Its cgroup was made anew while no agent ran, or an earlier agent stopped it.
    for (const PodCoverage& gap : coverage_->pods) {
      const Pod* pod = view_.pods.find(gap.space, gap.name);
      if (gap.state != Cover::gap || !pod->mounts_volume) continue;
      try {
        driver_.close_if_loose(*pod);
      } catch (const Error& error) {
        spdlog::warn("pod {}/{}: {}", gap.space, gap.name, error.what());
      }
    }
  }

  AuditLog& audit_;
  NodeMetrics node_metrics_;
  const AgentSettings& settings_;
  ApiServer server_;
  fs::path pods_root_;
  ClusterView view_;
  std::optional<Coverage> coverage_;
  Absences absences_;
  std::map<std::string, unsigned> sightings_;
  EventPoster events_;
  Driver driver_;
  ClusterWatch watch_;
  ProbeServer probes_;
  Timer survey_timer_;
  CsiService csi_;
};

}  // namespace

std::unique_ptr<Front> open_front(EventLoop& loop, Node& node, AuditLog& audit,
                                  const AgentSettings& settings) {
  require_host_view(settings.node);
  install_seccomp_profile(settings.kubernetes->kubelet_directory);
  return std::make_unique<ClusterFront>(loop, node, audit, settings);
}

}  // namespace postern::kubernetes
