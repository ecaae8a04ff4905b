#include "agent/kubernetes/watch/node_survey.hpp"

#include <thread>

#include "agent/core/pods/account.hpp"
#include "agent/kubernetes/watch/claims.hpp"
#include "agent/kubernetes/watch/watch.hpp"
#include "agent/manager/pods/coverage.hpp"

namespace postern::kubernetes {
namespace {

Async<ClusterView> fetch_view(const AgentSettings& settings) {
  const KubernetesSettings& cluster = *settings.kubernetes;
  kube::Client client({cluster.api_server, [&]() -> Async<kube::Credentials> {
                         Account account = read_account(core_settings(cluster));
                         co_return kube::Credentials{std::move(account.authorities),
                                                     std::move(account.token)};
                       }});
  ClusterView view;
  const Page pods = co_await list_all(client, pods_on(settings.node.name));
  // A wrong name would otherwise pass for a node with nothing amiss.
  if (pods.objects.empty())
    throw Error("the API server has no pod at all on a node named {}: set NODE_NAME, or nodeName",
                settings.node.name);
  ClaimReader claims;
  for (const std::string& object : pods.objects)
    view.pods.apply({{co_await claims.read_pod_and_claims(client, object)}});
  const Page spaces = co_await list_all(client, namespaces_with(cluster.namespace_label));
  for (const std::string& object : spaces.objects) view.namespaces.apply({{read_identity(object)}});
  co_return view;
}

}  // namespace

Coverage survey_node(const AgentSettings& settings) {
  EventLoop loop;
  const ClusterView view = run_to_end(loop, fetch_view(settings));
  const CoreSettings node = core_settings(settings);
  core::Pods pods(node);
  const auto inspect = std::bind_front(&core::Pods::inspect, &pods);
  Absences absences;
  Coverage coverage = read_coverage(view, settings, inspect, absences);
  if (absences.empty()) return coverage;
  std::this_thread::sleep_for(kStatusLag);
  pods.find_misplaced();
  return read_coverage(run_to_end(loop, fetch_view(settings)), settings, inspect, absences);
}

}  // namespace postern::kubernetes
