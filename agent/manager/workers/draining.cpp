#include "agent/manager/workers/draining.hpp"

#include <utility>

namespace postern {

Configuration for_open_flows(Configuration configuration) {
  std::erase_if(configuration.policy.egress, [](const EgressRule& rule) { return !rule.granted_by.empty(); });
  for (EgressRule& rule : configuration.policy.egress) {
    if (std::exchange(rule.keep, {}) == KeptNames{}) continue;
    // An expired value is still masked in replies.
    for (const Injection& injection : rule.inject) {
      CredentialValue& credential = configuration.credentials[injection.credential];
      credential.expiry.emplace();
      credential.on_demand = false;
    }
  }
  // The worker would mask it, and so damage a download.
  for (Credential& credential : configuration.policy.credentials) {
    if (std::exchange(credential.unmasked, false)) configuration.credentials.erase(credential.name);
  }
  if (configuration.proxy) configuration.proxy->resolves = false;
  // The worker cannot tell which of these a rule admits.
  if (!configuration.local_addresses.empty())
    configuration.policy.deny.push_back(
        {.name = "local", .cidrs = std::exchange(configuration.local_addresses, {})});
  return configuration;
}

}  // namespace postern
