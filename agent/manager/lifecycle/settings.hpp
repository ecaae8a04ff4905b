// What an operator says of a sandbox, and of the node that runs it.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/core/datapath/stack.hpp"
#include "agent/core/settings.hpp"
#include "agent/core/survey/risk.hpp"
#include "agent/manager/credentials/issuer.hpp"
#include "agent/manager/credentials/secrets.hpp"
#include "agent/manager/lifecycle/proxy_settings.hpp"
#include "common/policy/compilation.hpp"

namespace postern {

// By the names of the settings file.
using LimitValues = std::map<std::string, std::uint32_t>;

// Throws Error on an unknown name or a value out of range.
Limits with_values(Limits limits, const LimitValues& values);
LimitValues values_of(const Limits& limits);

// A request to add a sandbox or to change one, and, summed up, what a sandbox has been told. A field
// that is present replaces the earlier one; maps are merged.
struct SandboxSettings {
  std::optional<std::string> name;
  std::optional<fs::path> cgroup;
  std::optional<fs::path> network_namespace;
  std::optional<std::string> run_id;
  std::optional<std::string> policy;                      // its text
  std::optional<std::string> policy_source;               // for messages
  std::optional<std::vector<PolicyFile>> other_policies;  // combined with `policy`, and replaced with it
  std::optional<std::vector<GrantedRule>> grants;
  Parameters parameters;
  std::optional<bool> replace_parameters;  // forget the earlier ones, instead of merging
  Secrets secrets;
  std::map<std::string, SecretFile> secret_files;  // where some of them came from; a new value forgets it
  Secrets pod_tokens;                              // the pod's own, by audience
  std::optional<std::string> upstream_authorities;
  std::optional<std::vector<Endpoint>> resolvers;
  std::optional<std::vector<std::string>> search_domains;  // only with resolvers
  std::optional<std::vector<Cidr>> allow_addresses;
  std::optional<std::vector<Risk>> accepted_risks;
  LimitValues limits;
  // Its network namespace is made later, or made anew. In one that has no worker yet, lookups and
  // connections wait instead of failing.
  std::optional<bool> await_namespace;
  // The worker dials from the sandbox's network namespace, not the agent's.
  std::optional<bool> dial_from_sandbox;
  std::optional<bool> ipv6_only;
  // It is held by the device of its network namespace, and its worker dials from that device.
  std::optional<Stack> stack;
  // A pod's network namespace, which the core has found, in place of `network_namespace`. It is not kept.
  std::shared_ptr<const Descriptor> found_namespace;
  // Kept for whoever added the sandbox. "namespace" and "uid" go on its audit records, and "pod" as its name.
  // "user" and "program" go on its `start`.
  std::map<std::string, std::string> labels;
};

// Records hold these too, so a new field is left out unless it is used.
void json_fields(SandboxSettings& settings, auto& visit) {
  visit("name", settings.name), visit("cgroup", settings.cgroup);
  visit("networkNamespace", settings.network_namespace), visit("runId", settings.run_id);
  visit("policy", settings.policy), visit("policySource", settings.policy_source);
  visit("parameters", settings.parameters), visit("secrets", settings.secrets);
  visit("replaceParameters", settings.replace_parameters), visit("searchDomains", settings.search_domains);
  visit("upstreamCa", settings.upstream_authorities), visit("resolvers", settings.resolvers);
  visit("allowAddresses", settings.allow_addresses), visit("acceptRisks", settings.accepted_risks);
  visit("limits", settings.limits), visit("awaitNamespace", settings.await_namespace);
  visit("dialFromSandbox", settings.dial_from_sandbox), visit("ipv6Only", settings.ipv6_only);
  visit("secretFiles", settings.secret_files), visit("podTokens", settings.pod_tokens);
  visit("labels", settings.labels), visit("stack", settings.stack);
  visit("otherPolicies", settings.other_policies), visit("grants", settings.grants);
}

// The paths that it names, but for its cgroup's. The core needs a permit for each.
inline std::vector<fs::path> paths_in(const SandboxSettings& settings) {
  std::vector<fs::path> paths;
  if (settings.network_namespace) paths.push_back(*settings.network_namespace);
  for (const auto& [name, file] : settings.secret_files) paths.push_back(file.path);
  return paths;
}

// Bounds what policies may allow, and where they may inject.
struct Ceiling {
  PolicyFile policy;
  std::vector<std::string> namespaces;  // patterns; none for every sandbox
};

void json_fields(Ceiling& ceiling, auto& visit) {
  visit("policy", ceiling.policy), visit("namespaces", ceiling.namespaces);
}

// What must be compiled for `change`. A policy that `is_in_force` is kept unless the change has another, or
// new parameters: a stricter version of postern cannot then hold up a revocation.
std::optional<Compilation> compilation_for(const SandboxSettings& settings, const SandboxSettings& change,
                                           bool is_in_force);
// Applies `change` to `settings`, and to `policy` what was `compiled` for it. Secrets that a new policy has
// no use for are dropped, and an empty value revokes a secret. Where the policy is kept, only new values are
// judged. Throws Error on all that can be wrong.
void apply_change(SandboxSettings& settings, Policy& policy, SandboxSettings change,
                  std::optional<Compiled> compiled);

struct NodeSettings {
  std::string name;
  fs::path state_directory;
  fs::path pin_directory;
  fs::path worker_cgroup;
  std::uint32_t event_bytes = 4U << 20U;
  std::chrono::milliseconds check_interval{2000};

  // Each sandbox adds to these three, and may replace the next two.
  std::string upstream_authorities;
  std::vector<Cidr> allow_addresses;
  std::vector<Risk> accepted_risks;
  std::vector<Endpoint> resolvers;  // none: the machine's own
  Limits limits;
  SyntheticRanges synthetic;
  ProxySettings proxy;
  std::vector<Cidr> local_addresses;  // global ranges that the address guard takes for private
  std::size_t shared_table_entries = 3'000'000;

  std::vector<Ceiling> ceilings;
  std::vector<Issuer> issuers;
  bool require_issuer = false;  // a policy cannot name a provider of its own

  fs::path fingerprint_key_file;  // which no workload may reach

  // The node was made for one sandbox that postern confines itself, in a namespace with no route.
  bool is_run = false;
};

CoreSettings core_settings(const NodeSettings& node);

// Those that bound a sandbox in this Kubernetes namespace, which is empty for any other sandbox.
std::vector<PolicyFile> ceilings_for(const NodeSettings& node, const std::string& space);

std::string host_name();

}  // namespace postern
