// The fields of a `githubApp` block.
#include <array>

#include "common/providers/list.hpp"

namespace postern::descriptors {

const ProviderDescriptor& github_app() {
  using enum ProviderField::Type;
  using enum ProviderField::Part;
  static constexpr auto kFields = std::to_array<ProviderField>({
      {"url", url, connection},
      {"allowAddresses", ranges, connection},
      {"timeout", timeout, connection},
      {"appId", text, connection, true},
      {"installationId", count, connection},
      {"keySecret", secret, connection, true},
      {"repositories", repositories, scope, true},
      {"permissions", permissions, scope, true},
  });
  static constexpr ProviderDescriptor kDescriptor{"githubApp", kFields};
  return kDescriptor;
}

}  // namespace postern::descriptors
