// The fields of a `litellm` block.
#include <array>

#include "common/providers/list.hpp"

namespace postern::descriptors {

const ProviderDescriptor& litellm() {
  using enum ProviderField::Type;
  using enum ProviderField::Part;
  static constexpr auto kFields = std::to_array<ProviderField>({
      {"url", url, connection, true},
      {"allowAddresses", ranges, connection},
      {"timeout", timeout, connection},
      {"adminSecret", secret, connection, true},
      {"teamId", text, connection},
      {"duration", duration, scope},
      {"models", texts, scope},
      {"maxBudget", amount, scope},
      {"rpmLimit", count, scope},
      {"tpmLimit", count, scope},
      {"maxParallelRequests", count, scope},
  });
  static constexpr ProviderDescriptor kDescriptor{"litellm", kFields};
  return kDescriptor;
}

}  // namespace postern::descriptors
