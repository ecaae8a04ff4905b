#include "agent/kubernetes/api/claims.hpp"

#include "agent/control/http.hpp"
#include "common/url/url.hpp"

namespace postern::kubernetes {
namespace {

// Far more than a node's pods have at once. Past it, those of the pods that have gone are dropped with the
// rest.
constexpr std::size_t kMaxLookups = 16'384;
// So that a tenant who keeps changing a pod with a missing claim holds up no other pod.
constexpr std::chrono::seconds kMissPause{10};

std::optional<std::vector<std::string>> fetch_device_classes(ApiClient& client, std::string_view space,
                                                             std::string_view name) {
  for (const std::string_view version : {"v1", "v1beta2", "v1beta1"}) {
    try {
      return read_device_classes(
          client.get(fmt::format("/apis/resource.k8s.io/{}/namespaces/{}/resourceclaims/{}", version,
                                 percent_encode(space), percent_encode(name))));
    } catch (const ApiRefusal& refusal) {
      if (refusal.status() != 404) throw;
    }
  }
  return std::nullopt;
}

}  // namespace

Pod ClaimReader::read_pod_and_claims(ApiClient& client, std::string_view object) {
  Pod pod = read_pod(object);
  // A pod that has ended has given its devices back, and its templates' claims are deleted.
  if (pod.phase == "Succeeded" || pod.phase == "Failed") pod.claims.clear();
  if (pod.volumes == 0 || pod.claims.size() > kMaxClaims) return pod;
  if (lookups_.size() > kMaxLookups) lookups_.clear();
  for (std::size_t i = 0; i < pod.claims.size(); ++i) {
    Claim& claim = pod.claims[i];
    if (claim.name.empty()) continue;
    Lookup& lookup = lookups_[{pod.id.uid, claim.name}];
    if (!lookup.classes && std::chrono::steady_clock::now() >= lookup.retry_at) {
      lookup.classes = fetch_device_classes(client, pod.id.space, claim.name);
      lookup.retry_at = std::chrono::steady_clock::now() + kMissPause;
    }
    claim.classes = lookup.classes;
    if (!claim.classes) pod.claims.resize(i + 1);
  }
  return pod;
}

}  // namespace postern::kubernetes
