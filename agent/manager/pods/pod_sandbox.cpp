// A pod's sandbox: its start, and its changes. pod_steps.cpp decides on them, and pod_status.cpp reports
// them.
#include "agent/manager/pods/pod_sandbox.hpp"

#include <algorithm>
#include <array>

#include "agent/manager/pods/publication.hpp"
#include "common/json_codec.hpp"
#include "common/policy/credential_secrets.hpp"
#include "common/words.hpp"

namespace postern::kubernetes {

void json_fields(PodRecord& record, auto& visit) {
  visit("namespace", record.id.space), visit("name", record.id.name), visit("uid", record.id.uid);
  visit("target", record.target), visit("volume", record.volume), visit("hostUsers", record.host_users);
  visit("hasSecret", record.has_secret), visit("resolvers", record.resolvers), visit("bound", record.bound);
  visit("annotated", record.annotated), visit("givenSecrets", record.given_secrets);
  visit("denied", record.denied), visit("searchDomains", record.search_domains), visit("stack", record.stack);
}

namespace {

constexpr const char* kRecordLabel = "kubernetes";

void place(SandboxSettings& settings, const Identity& pod, const CgroupRef& cgroup) {
  settings.name = sandbox_name(pod);
  settings.cgroup = cgroup.path();
  settings.await_namespace = true;
  settings.dial_from_sandbox = true;
  settings.labels = {{"namespace", pod.space}, {"pod", pod.name}, {"uid", pod.uid}};
}

// Whatever its processes can do, they are better held than not.
std::vector<Risk> every_risk() {
  std::vector<Risk> risks;
  for (const std::string_view name : json_names(Risk{})) risks.push_back(parse_risk(name));
  return risks;
}

}  // namespace

std::string sandbox_name(const Identity& pod) {
  constexpr std::size_t kMaxBytes = 118;
  return fmt::format("{}:{}", fmt::format("{}:{}", pod.space, pod.name).substr(0, kMaxBytes),
                     pod.uid.substr(0, 8));
}

Async<> close_pod(Node& node, Identity pod, CgroupRef cgroup) {
  if (node.sandboxes().contains(cgroup.id())) co_return;
  SandboxSettings settings{.policy = std::string(kDenyAllPolicy), .accepted_risks = every_risk()};
  place(settings, pod, cgroup);
  co_await node.remove(co_await node.add(std::move(settings)), false);
}

PodSandbox::PodSandbox(const PodFacilities& around, PodRecord record, Secrets published, Secrets tokens)
    : around_(around),
      record_(std::move(record)),
      published_(std::move(published)),
      tokens_(std::move(tokens)) {}

std::shared_ptr<PodSandbox> PodSandbox::adopt(const PodFacilities& around, const Sandbox& sandbox) {
  const SandboxSettings& settings = sandbox.record().settings;
  const auto label = settings.labels.find(kRecordLabel);
  if (label == settings.labels.end()) return nullptr;
  auto adopted = std::make_shared<PodSandbox>(around, decode_json<PodRecord>(label->second), settings.secrets,
                                              settings.pod_tokens);
  PodSandbox& pod = *adopted;
  const std::optional<std::string> status = pod.read_status();
  if (sandbox.record().phase != Phase::serving && !status) return nullptr;
  for (const std::string& name : pod.record_.given_secrets) {
    const auto entry = pod.published_.extract(name);
    pod.given_[name] = entry ? entry.mapped() : Secret();
  }
  pod.cgroup_id_ = sandbox.cgroup().id();
  pod.unsent_for_ = around.ask<&core::Pods::unsent_for>(pod.record_.id.uid);
  pod.announced_ = pod.status_ = status.value_or("");
  return adopted;
}

std::shared_ptr<Sandbox> PodSandbox::sandbox() const {
  const auto found = around_.node.sandboxes().find(cgroup_id_);
  return found == around_.node.sandboxes().end() ? nullptr : found->second;
}

std::shared_ptr<Sandbox> PodSandbox::serving() const {
  std::shared_ptr<Sandbox> found = sandbox();
  return !is_dropped_ && found && found->record().phase == Phase::serving ? found : nullptr;
}

Async<PodSandbox::KnownPolicy> PodSandbox::require_policy(std::string name) {
  const auto& policies = around_.view.policies;
  const std::string& trouble = around_.view.troubles.at("egresspolicies");
  if (!policies.listed) throw NotYet("the policies are not known yet: {}", trouble);
  const PolicyObject* policy = policies.find(record_.id.space, name);
  if (policy == nullptr || policy->deleting) {
    throw NotYet("there is no EgressPolicy {} in the namespace {}{}", quote(name), record_.id.space,
                 trouble.empty() ? "" : fmt::format(", as last heard ({})", trouble));
  }
  if (policy->text.empty()) {
    throw Error(
        "the EgressPolicy {} is not read, since its namespace's policies hold over {} MiB: delete some, then "
        "edit or annotate it",
        quote(name), kMaxPolicyMibPerNamespace);
  }
  if (const auto known = policies_.find(name);
      known == policies_.end() || known->second.object.text != policy->text) {
    KnownPolicy fresh{*policy};
    try {
      fresh.outline = co_await await_compiler(around_.node.facilities(), record_.id.space,
                                              {.text = policy->text, .source = name, .is_outline = true},
                                              [this] { return has_news_; });
    } catch (const CompilerFailure&) {
      throw;
    } catch (const Cancelled&) {
      throw;
    } catch (const Error& error) {
      fresh.error = error.what();
    }
    policies_[name] = std::move(fresh);
  }
  const KnownPolicy& known = policies_.at(name);
  if (!known.error.empty()) throw Error("the EgressPolicy is not valid: {}", known.error);
  co_return known;
}

Secrets PodSandbox::held() const {
  return serving() ? serving()->record().settings.secrets : Secrets();
}

Secrets PodSandbox::offered(const Secrets& given) const {
  Secrets secrets = given;
  secrets.insert(published_.begin(), published_.end());
  return secrets;
}

SandboxSettings PodSandbox::settings_for(const KnownPolicy& policy, const PodRecord& next,
                                         const Secrets& given, const Secrets& holds) const {
  std::string complaints;  // refresh_secrets() reports them
  return {.run_id = next.bound.run_id,
          .policy = policy.object.text,
          .policy_source = policy.object.id.name,
          .parameters = parameters_for(policy.outline, next.volume, next.bound),
          .replace_parameters = true,
          .secrets = secrets_for(policy.outline.policy.credentials, offered(given), holds, complaints),
          .pod_tokens = tokens_for(policy.outline.policy.credentials)};
}

// A sandbox that mints nothing keeps none.
Secrets PodSandbox::tokens_for(const std::vector<Credential>& credentials) const {
  const bool mints =
      std::ranges::any_of(credentials, [](const Credential& one) { return !one.provider.empty(); });
  Secrets tokens;
  for (const auto& [audience, token] : tokens_) tokens[audience] = mints ? token : Secret();
  return tokens;
}

SandboxSettings PodSandbox::denying() const {
  return {
      .run_id = record_.bound.run_id, .policy = std::string(kDenyAllPolicy), .pod_tokens = tokens_for({})};
}

Async<> PodSandbox::add(const CgroupRef& cgroup, SandboxSettings settings, PodRecord next) {
  place(settings, next.id, cgroup);
  settings.stack = next.stack;
  if (next.stack) around_.ask<&core::Pods::mark_gated>(next.id.uid);
  settings.resolvers = next.resolvers;
  settings.search_domains = next.search_domains;
  settings.labels[kRecordLabel] = encode_json(next);
  co_await around_.node.add(std::move(settings));
  cgroup_id_ = cgroup.id();
  record_ = std::move(next);
  write_trust();
}

// It has no `environment`: a container gets its variables from the pod's spec.
void PodSandbox::write_trust() const {
  if (!serving()) return;
  around_.ask<&core::Volumes::write_trust>(record_.volume_id(), record_.stack.has_value(),
                                           serving()->trust(std::nullopt));
}

Async<> PodSandbox::enrol(const CgroupRef& cgroup) {
  PodRecord next = record_;
  // A pod that is made with a binding, as a resumed Sandbox's is, must never have the volume's policy.
  if (const Pod* pod = around_.view.find(record_.id))
    next.bound = next.annotated = binding_in(pod->annotations);
  require_allowed(next.bound, next.volume);
  const KnownPolicy policy = co_await require_policy(next.bound.policy_in(next.volume));
  require_declared(policy.outline, next.bound.parameters);
  // Where the pod can switch, the volume's parameters may be meant for a later policy.
  if (record_.volume.switch_to.empty()) require_declared(policy.outline, record_.volume.parameters);
  co_await add(cgroup, settings_for(policy, next, given_, {}), next);
}

Async<> PodSandbox::move_to_new_cgroup() {
  const std::optional<CgroupRef> cgroup = std::exchange(new_cgroup_, std::nullopt);
  if (!cgroup || (serving() && cgroup->id() == cgroup_id_)) co_return;
  PodRecord next = record_;
  next.denied = true;
  if (cgroup->populated() && !around_.node.sandboxes().contains(cgroup->id())) {
    around_.raise({record_.id, "CoverageGap",
                   "the pod's cgroup was made anew, and had processes before it was enforced"});
    co_await close_pod(around_.node, record_.id, *cgroup);
  }
  co_await add(*cgroup, denying(), std::move(next));
}

Async<> PodSandbox::apply(SandboxSettings change, PodRecord next) {
  const std::shared_ptr<Sandbox> sandbox = serving();
  if (!sandbox) throw Cancelled("the sandbox of the pod {} is closed", record_.id.name);
  const SandboxSettings before = sandbox->record().settings;
  const std::string label = change.labels[kRecordLabel] = encode_json(next);
  const bool same_policy =
      !change.policy || (change.policy == before.policy && change.parameters == before.parameters);
  const bool same_tokens = std::ranges::all_of(change.pod_tokens, [&](const auto& token) {
    return before.pod_tokens.contains(token.first) && before.pod_tokens.at(token.first) == token.second;
  });
  if (same_policy && same_tokens && change.secrets == before.secrets &&
      label == before.labels.at(kRecordLabel))
    co_return;
  co_await sandbox->update(std::move(change), [this] {
    if (!has_news_ && !std::exchange(is_minting_, true)) {
      try_report();
      progress_.notify();
    }
    return has_news_;
  });
  const bool same_binding = next.bound.same_rules(record_.bound);
  record_ = std::move(next);
  if (!same_policy) write_trust();

  for (const auto& [name, value] : sandbox->record().settings.secrets) {
    const auto old = before.secrets.find(name);
    if (!same_binding || old == before.secrets.end() || old->second == value) continue;
    if (value.empty()) {
      around_.raise(
          {record_.id, "CredentialRevoked",
           fmt::format("the secret {} is empty or gone: requests that need it get 503", quote(name))});
    } else {
      around_.raise({record_.id, "CredentialRotated",
                     fmt::format("the secret {} has a new value", quote(name)), false});
    }
  }
}

Async<> PodSandbox::switch_to(Binding binding, Binding annotated, Secrets given) {
  require_allowed(binding, record_.volume);
  PodRecord next = record_;
  next.bound = binding;
  next.annotated = annotated;
  next.denied = false;
  // What was given for one binding is not for the next, and a new one needs each of its secrets.
  const bool is_new = !binding.same_rules(record_.bound);
  const KnownPolicy known = co_await require_policy(binding.policy_in(record_.volume));
  const Policy& policy = known.outline.policy;
  if (is_new) require_declared(known.outline, binding.parameters);
  for (const auto& [name, value] : given) {
    if (!uses_secret(policy.credentials, name))
      throw Error("the policy {} has no use for a secret named {}", policy.name, quote(name));
  }
  if (!is_new) given.insert(given_.begin(), given_.end());
  next.given_secrets.clear();
  for (const auto& [name, value] : given) next.given_secrets.push_back(name);
  SandboxSettings change = settings_for(known, next, given, is_new ? Secrets{} : held());
  co_await apply(std::move(change), std::move(next));
  given_ = std::move(given);
}

}  // namespace postern::kubernetes
