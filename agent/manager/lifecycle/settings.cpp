#include "agent/manager/lifecycle/settings.hpp"

#include <fmt/ranges.h>
#include <fnmatch.h>
#include <sys/utsname.h>

#include <algorithm>
#include <array>

#include "agent/manager/credentials/authority.hpp"
#include "common/policy/credential_secrets.hpp"
#include "common/words.hpp"

namespace postern {
namespace {

struct LimitField {
  std::string_view name;
  std::uint32_t Limits::* member;
  std::uint32_t least;
  std::uint32_t most;
};

constexpr std::array<LimitField, 7> kLimitFields{{
    {"connections", &Limits::connections, 1, 1'000'000},
    {"streams", &Limits::streams, 1, 1'000'000},
    {"headerBytes", &Limits::header_bytes, 1024, 1U << 20U},
    {"handshakeSeconds", &Limits::handshake_seconds, 1, 3600},
    {"names", &Limits::names, 1, kMaxNames},
    {"events", &Limits::events, 1, 100'000},
    {"memoryMiB", &Limits::memory_mib, 32, 65536},
}};

constexpr std::size_t kMaxLabelBytes = 128;

// It becomes a folder's name and part of a URL, and must not be mistaken for an ID.
void require_valid_name(std::string_view name) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) || std::string_view("._@:-").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (name.empty() || name.size() > kMaxLabelBytes || !std::isalnum(static_cast<unsigned char>(name[0])) ||
      !std::ranges::all_of(name, plain) || name.find_first_not_of("0123456789") == std::string_view::npos) {
    throw Error(
        "{} cannot name a sandbox: use up to {} letters, digits and ._@:-, beginning with a letter or "
        "digit, and not digits alone (--name)",
        quote(name), kMaxLabelBytes);
  }
}

template <typename Field>
void take_if_given(Field& field, Field& given) {
  if (given) field = std::move(given);
}

bool changes_policy(const SandboxSettings& change) {
  return change.policy || !change.parameters.empty() || change.replace_parameters.value_or(false);
}

// A change adds its grants to the earlier ones. A new policy ends those, so that none can hold it up; and so
// does an empty list.
std::vector<GrantedRule> grants_after(const SandboxSettings& settings, const SandboxSettings& change) {
  std::vector<GrantedRule> grants;
  if (settings.grants && !changes_policy(change) && !(change.grants && change.grants->empty()))
    grants = *settings.grants;
  for (const GrantedRule& grant : change.grants.value_or(std::vector<GrantedRule>())) {
    std::erase_if(grants, [&](const GrantedRule& earlier) { return earlier.rule == grant.rule; });
    grants.push_back(grant);
  }
  return grants;
}

}  // namespace

Limits with_values(Limits limits, const LimitValues& values) {
  for (const auto& [name, value] : values) {
    const auto field = std::ranges::find(kLimitFields, name, &LimitField::name);
    if (field == kLimitFields.end()) {
      std::array<std::string_view, kLimitFields.size()> names;
      std::ranges::transform(kLimitFields, names.begin(), &LimitField::name);
      throw Error("there is no limit named {}; there are: {}", quote(name), fmt::join(names, ", "));
    }
    if (value < field->least || value > field->most) {
      throw Error("the limit {} must be from {} to {}", name, field->least, field->most);
    }
    limits.*field->member = value;
  }
  return limits;
}

LimitValues values_of(const Limits& limits) {
  LimitValues values;
  for (const LimitField& field : kLimitFields) values.emplace(field.name, limits.*field.member);
  return values;
}

std::optional<Compilation> compilation_for(const SandboxSettings& settings, const SandboxSettings& change,
                                           bool is_in_force) {
  const bool replaces = change.replace_parameters.value_or(false);
  if (change.other_policies && !change.policy) throw Error("otherPolicies needs policy");
  if (is_in_force && !changes_policy(change) && (!change.grants || change.grants->empty()))
    return std::nullopt;
  const SandboxSettings& origin = change.policy ? change : settings;
  if (!origin.policy) throw Error("a sandbox needs a policy: pass --policy FILE");
  return Compilation{.text = *origin.policy,
                     .source = printable(origin.policy_source.value_or("policy")),
                     .inherited = replaces ? Parameters() : settings.parameters,
                     .given = change.parameters,
                     .others = origin.other_policies.value_or(std::vector<PolicyFile>()),
                     .grants = grants_after(settings, change)};
}

void apply_change(SandboxSettings& settings, Policy& policy, SandboxSettings change,
                  std::optional<Compiled> compiled) {
  if (change.name) require_valid_name(*change.name);
  if (change.run_id && change.run_id->size() > kMaxLabelBytes) {
    throw Error("a run ID may have at most {} bytes", kMaxLabelBytes);
  }
  if (change.upstream_authorities && !change.upstream_authorities->empty()) {
    change.upstream_authorities = only_certificates(*change.upstream_authorities, "upstreamCa");
  }
  if (change.policy) {
    settings.policy = change.policy;
    settings.other_policies = std::move(change.other_policies);
    settings.policy_source = printable(change.policy_source.value_or("policy"));
  }
  if (compiled) {
    policy = std::move(compiled->policy);
    settings.parameters = std::move(compiled->parameters);
  }
  settings.grants = grants_after(settings, change);
  if (settings.grants->empty()) {
    settings.grants.reset();
    std::erase_if(policy.egress, [](const EgressRule& rule) { return !rule.granted_by.empty(); });
  }
  take_if_given(settings.name, change.name);
  take_if_given(settings.cgroup, change.cgroup);
  take_if_given(settings.network_namespace, change.network_namespace);
  take_if_given(settings.run_id, change.run_id);
  take_if_given(settings.upstream_authorities, change.upstream_authorities);
  take_if_given(settings.resolvers, change.resolvers);
  take_if_given(settings.search_domains, change.search_domains);
  take_if_given(settings.allow_addresses, change.allow_addresses);
  take_if_given(settings.accepted_risks, change.accepted_risks);
  take_if_given(settings.await_namespace, change.await_namespace);
  take_if_given(settings.dial_from_sandbox, change.dial_from_sandbox);
  take_if_given(settings.ipv6_only, change.ipv6_only);
  take_if_given(settings.stack, change.stack);
  for (const auto& [name, value] : change.limits) settings.limits[name] = value;
  for (const auto& [name, value] : change.labels) settings.labels[name] = value;
  Secrets fresh;
  for (const auto& [name, value] : change.secrets) {
    const bool revoked = value.empty() && settings.secrets.contains(name);
    const Secret clean = revoked ? Secret() : clean_secret(name, value.reveal());
    if (std::exchange(settings.secrets[name], clean) != clean) fresh[name] = clean;
    settings.secret_files.erase(name);
    if (const auto file = change.secret_files.find(name); file != change.secret_files.end())
      settings.secret_files.insert(*file);
  }
  for (const auto& [audience, token] : change.pod_tokens) settings.pod_tokens[audience] = token;
  with_values({}, settings.limits);

  bind_credentials(policy, settings.secrets);
  require_maskable(policy, compiled ? settings.secrets : fresh);
  const auto unused = [&](const auto& secret) { return !uses_secret(policy.credentials, secret.first); };
  // A misspelt name in a rotation would otherwise leave the old value in use, and report success.
  const auto stray = std::ranges::find_if(change.secrets, unused);
  if (stray != change.secrets.end() && !change.policy) {
    throw Error("the policy has no use for a secret named {}", quote(stray->first));
  }
  std::erase_if(settings.secrets, unused);
  std::erase_if(settings.secret_files, unused);
}

CoreSettings core_settings(const NodeSettings& node) {
  CoreSettings core{.state_directory = node.state_directory,
                    .pin_directory = node.pin_directory,
                    .worker_cgroup = node.worker_cgroup,
                    .event_bytes = node.event_bytes,
                    .shared_table_entries = node.shared_table_entries,
                    .fingerprint_key_file = node.fingerprint_key_file,
                    .is_run = node.is_run};
  for (const Issuer& issuer : node.issuers)
    std::ranges::move(key_patterns_of(issuer), std::back_inserter(core.issuer_keys));
  return core;
}

std::vector<PolicyFile> ceilings_for(const NodeSettings& node, const std::string& space) {
  const auto has_space = [&](const std::string& pattern) {
    return !space.empty() && ::fnmatch(pattern.c_str(), space.c_str(), 0) == 0;
  };
  std::vector<PolicyFile> ceilings;
  for (const auto& [policy, namespaces] : node.ceilings) {
    if (namespaces.empty() || std::ranges::any_of(namespaces, has_space)) ceilings.push_back(policy);
  }
  return ceilings;
}

std::string host_name() {
  utsname names{};
  ::uname(&names);
  return names.nodename;
}

}  // namespace postern
