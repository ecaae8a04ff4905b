#include "agent/manager/pods/devices.hpp"

#include <algorithm>

#include "agent/manager/pods/objects.hpp"
#include "common/words.hpp"

namespace postern::kubernetes {
namespace {

// With this before its name, any DeviceClass is an extended resource.
constexpr std::string_view kClassResource = "deviceclass.resource.kubernetes.io/";

bool is_listed(const std::vector<std::string>& list, std::string_view name) {
  return std::ranges::any_of(list, [&](std::string_view entry) {
    return entry.ends_with('*') ? name.starts_with(entry.substr(0, entry.size() - 1)) : name == entry;
  });
}

// The API server admits no name without a domain but those of CPU, memory, huge pages and storage.
bool is_device(std::string_view resource) {
  return resource.find('/') != std::string_view::npos;
}

}  // namespace

std::vector<std::string> find_unlisted_devices(const Pod& pod, const KubernetesSettings& settings) {
  if (pod.claims.size() > kMaxClaims) return {fmt::format("it has more than {} resource claims", kMaxClaims)};
  std::vector<std::string> causes;
  std::set<std::string> classes;
  for (const std::string& resource : pod.resources) {
    if (resource.starts_with(kClassResource)) {
      classes.insert(resource.substr(kClassResource.size()));
    } else if (is_device(resource) && !is_listed(settings.device_resources, resource)) {
      causes.push_back(fmt::format(
          "it asks for the resource {}, which is not among the node's deviceResources", quote(resource)));
    }
  }
  for (const Claim& claim : pod.claims) {
    if (claim.classes) {
      classes.insert(claim.classes->begin(), claim.classes->end());
    } else if (claim.name.empty()) {
      causes.emplace_back("one of its ResourceClaims has not been made yet");
    } else {
      causes.push_back(fmt::format("its ResourceClaim {} was not found: make the claim before the pod",
                                   quote(claim.name)));
    }
  }
  for (const std::string& name : classes) {
    if (!is_listed(settings.device_classes, name))
      causes.push_back(fmt::format(
          "it asks for a device of the class {}, which is not among the node's deviceClasses", quote(name)));
  }
  return causes;
}

}  // namespace postern::kubernetes
