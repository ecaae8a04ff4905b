#include "agent/kubernetes/watch/claims.hpp"

#include "common/url/url.hpp"

namespace postern::kubernetes {
namespace {

// Far more than a node's pods have at once. Past it, those of the pods that have gone are dropped with the
// rest.
constexpr std::size_t kMaxLookups = 16'384;
// So that a tenant who keeps changing a pod with a missing claim holds up no other pod.
constexpr std::chrono::seconds kMissPause{10};

Async<std::optional<std::vector<std::string>>> fetch_device_classes(kube::Client& client,
                                                                    std::string_view space,
                                                                    std::string_view name) {
  for (const std::string_view version : {"v1", "v1beta2", "v1beta1"}) {
    try {
      co_return read_device_classes(
          co_await client.get(fmt::format("/apis/resource.k8s.io/{}/namespaces/{}/resourceclaims/{}", version,
                                          percent_encode(space), percent_encode(name))));
    } catch (const kube::ApiRefusal& refusal) {
      if (refusal.status() != 404) throw;
    }
  }
  co_return std::nullopt;
}

}  // namespace

Async<Pod> ClaimReader::read_pod_and_claims(kube::Client& client, std::string_view object) {
  Pod pod = read_pod(object);
  // A pod that has ended has given its devices back, and its templates' claims are deleted.
  if (pod.phase == "Succeeded" || pod.phase == "Failed") pod.claims.clear();
  if (pod.volumes == 0 || pod.claims.size() > kMaxClaims) co_return pod;
  if (lookups_.size() > kMaxLookups) lookups_.clear();
  for (std::size_t i = 0; i < pod.claims.size(); ++i) {
    Claim& claim = pod.claims[i];
    if (claim.name.empty()) continue;
    Lookup& lookup = lookups_[{pod.id.uid, claim.name}];
    if (!lookup.classes && std::chrono::steady_clock::now() >= lookup.retry_at) {
      lookup.classes = co_await fetch_device_classes(client, pod.id.space, claim.name);
      lookup.retry_at = std::chrono::steady_clock::now() + kMissPause;
    }
    claim.classes = lookup.classes;
    if (!claim.classes) pod.claims.resize(i + 1);
  }
  co_return pod;
}

}  // namespace postern::kubernetes
