#include "sdk/backends/list.hpp"

#include <array>

#include "sdk/backends/kubernetes/descriptor.hpp"
#include "sdk/backends/local/descriptor.hpp"

namespace postern {

std::span<const harness::Backend* const> harness::all_backends() {
  static constexpr std::array kBackends{&kLocalBackend, &kKubernetesBackend};
  return kBackends;
}

// NOLINTBEGIN(performance-unnecessary-value-param): the ABI takes the options by value
std::unique_ptr<Driver> make_local_driver(LocalOptions options) {
  return harness::make_driver(harness::kLocalBackend, options.program, encode_json(options));
}

std::unique_ptr<Driver> make_kubernetes_driver(KubernetesOptions options) {
  return harness::make_driver(harness::kKubernetesBackend, options.program, encode_json(options));
}
// NOLINTEND(performance-unnecessary-value-param)

}  // namespace postern
