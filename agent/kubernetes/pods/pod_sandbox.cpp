// A pod's sandbox: its start, and its changes. What is said of it is in pod_status.cpp.
#include "agent/kubernetes/pods/pod_sandbox.hpp"

#include <algorithm>

#include "agent/core/leases/ledger.hpp"
#include "agent/core/lifecycle/node.hpp"
#include "agent/kubernetes/csi/publication.hpp"
#include "agent/kubernetes/names.hpp"
#include "agent/kubernetes/pods/checks.hpp"
#include "agent/kubernetes/pods/network.hpp"
#include "common/json_codec.hpp"
#include "common/policy/credential_secrets.hpp"
#include "common/words.hpp"

namespace postern::kubernetes {

void json_fields(PodRecord& record, auto& visit) {
  visit("namespace", record.id.space), visit("name", record.id.name), visit("uid", record.id.uid);
  visit("target", record.target), visit("volume", record.volume), visit("hostUsers", record.host_users);
  visit("hasSecret", record.has_secret), visit("resolvers", record.resolvers), visit("bound", record.bound);
  visit("annotated", record.annotated), visit("givenSecrets", record.given_secrets);
  visit("denied", record.denied), visit("searchDomains", record.search_domains);
}

namespace {

constexpr const char* kRecordLabel = "kubernetes";

std::string policy_denying_all() {
  return fmt::format("{{apiVersion: {}, kind: EgressPolicy, metadata: {{name: deny-all}}}}", kPolicyVersion);
}

void place(SandboxSettings& settings, const Identity& pod, const Cgroup& cgroup) {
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

void close_pod(Node& node, const Identity& pod, const Cgroup& cgroup) {
  if (node.sandboxes().contains(cgroup.id())) return;
  SandboxSettings settings{.policy = policy_denying_all(), .accepted_risks = every_risk()};
  place(settings, pod, cgroup);
  node.remove(node.add(std::move(settings)), false);
}

PodSandbox::PodSandbox(const Surroundings& around, PodRecord record, Secrets published, Secrets tokens)
    : around_(around),
      record_(std::move(record)),
      published_(std::move(published)),
      tokens_(std::move(tokens)) {}

std::optional<PodSandbox> PodSandbox::adopt(const Surroundings& around, const Sandbox& sandbox) {
  const SandboxSettings& settings = sandbox.record().settings;
  const auto label = settings.labels.find(kRecordLabel);
  if (label == settings.labels.end()) return std::nullopt;
  PodSandbox pod(around, decode_json<PodRecord>(label->second), settings.secrets, settings.pod_tokens);
  const std::optional<std::string> status = try_read_file(pod.record_.target / kStatusFile);
  if (sandbox.record().phase != Phase::serving && !status) return std::nullopt;
  for (const std::string& name : pod.record_.given_secrets) {
    const auto entry = pod.published_.extract(name);
    pod.given_[name] = entry ? entry.mapped() : Secret();
  }
  pod.cgroup_id_ = sandbox.cgroup().id();
  pod.load_deadline();
  pod.announced_ = pod.status_ = status.value_or("");
  return pod;
}

Sandbox* PodSandbox::sandbox() const {
  const auto found = around_.node.sandboxes().find(cgroup_id_);
  return found == around_.node.sandboxes().end() ? nullptr : found->second.get();
}

Sandbox* PodSandbox::serving() const {
  Sandbox* found = sandbox();
  return found != nullptr && found->record().phase == Phase::serving ? found : nullptr;
}

const PolicyObject& PodSandbox::require_policy(const std::string& name) const {
  const auto& policies = around_.view.policies;
  if (!policies.listed) throw NotYet("the policies are not known yet: {}", policies.trouble);
  const PolicyObject* policy = policies.find(record_.id.space, name);
  if (policy == nullptr || policy->deleting) {
    throw NotYet("there is no EgressPolicy {} in the namespace {}{}", quote(name), record_.id.space,
                 policies.trouble.empty() ? "" : fmt::format(", as last heard ({})", policies.trouble));
  }
  if (!policy->error.empty()) throw Error("the EgressPolicy is not valid: {}", policy->error);
  return *policy;
}

Secrets PodSandbox::offered(const Secrets& given) const {
  Secrets secrets = given;
  secrets.insert(published_.begin(), published_.end());
  return secrets;
}

SandboxSettings PodSandbox::settings_for(const PodRecord& next, const Secrets& given, const Secrets& holds) {
  const PolicyObject& policy = require_policy(next.bound.policy_in(next.volume));
  std::string complaints;  // refresh_secrets() reports them
  return {.run_id = next.bound.run_id,
          .policy = policy.text,
          .policy_source = policy.id.name,
          .parameters = parameters_for(policy.summary, next.volume, next.bound),
          .replace_parameters = true,
          .secrets = secrets_for(policy.summary.credentials, offered(given), holds, complaints),
          .pod_tokens = tokens_for(policy.summary.credentials)};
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
  return {.run_id = record_.bound.run_id, .policy = policy_denying_all(), .pod_tokens = tokens_for({})};
}

void PodSandbox::add(const Cgroup& cgroup, SandboxSettings settings, PodRecord next) {
  place(settings, next.id, cgroup);
  settings.resolvers = next.resolvers;
  settings.search_domains = next.search_domains;
  settings.labels[kRecordLabel] = encode_json(next);
  around_.node.add(std::move(settings));
  cgroup_id_ = cgroup.id();
  record_ = std::move(next);
  write_trust();
}

void PodSandbox::write_trust() const {
  sandbox()->write_trust(record_.target);
  // Its paths are the node's. A container gets its variables from the pod's spec.
  remove_tree(record_.target / "environment");
}

void PodSandbox::enrol(const Cgroup& cgroup) {
  // Where the pod can switch, the volume's parameters may be meant for a later policy.
  if (record_.volume.switch_to.empty())
    require_declared(require_policy(record_.volume.policy).summary, record_.volume.parameters);
  add(cgroup, settings_for(record_, given_, {}), record_);
}

void PodSandbox::enrol_again(const Cgroup& cgroup) {
  PodRecord next = record_;
  next.denied = true;
  SandboxSettings settings = denying();
  if (cgroup.populated() && !around_.node.sandboxes().contains(cgroup.id())) {
    around_.raise({record_.id, "CoverageGap",
                   "the pod's cgroup was made anew, and had processes before it was enforced"});
    close_pod(around_.node, record_.id, cgroup);
  }
  add(cgroup, std::move(settings), std::move(next));
}

void PodSandbox::apply(SandboxSettings change, PodRecord next) {
  Sandbox& sandbox = *serving();
  const SandboxSettings before = sandbox.record().settings;
  const std::string label = change.labels[kRecordLabel] = encode_json(next);
  const bool same_policy =
      !change.policy || (change.policy == before.policy && change.parameters == before.parameters);
  const bool same_tokens = std::ranges::all_of(change.pod_tokens, [&](const auto& token) {
    return before.pod_tokens.contains(token.first) && before.pod_tokens.at(token.first) == token.second;
  });
  if (same_policy && same_tokens && change.secrets == before.secrets &&
      label == before.labels.at(kRecordLabel))
    return;
  sandbox.update(std::move(change));
  const bool same_binding = next.bound.same_rules(record_.bound);
  record_ = std::move(next);
  if (!same_policy) write_trust();

  for (const auto& [name, value] : sandbox.record().settings.secrets) {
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

void PodSandbox::switch_to(const Binding& binding, const Binding& annotated, Secrets given) {
  require_allowed(binding, record_.volume);
  PodRecord next = record_;
  next.bound = binding;
  next.annotated = annotated;
  next.denied = false;
  // What was given for one binding is not for the next, and a new one needs each of its secrets.
  const bool is_new = !binding.same_rules(record_.bound);
  const PolicySummary& policy = require_policy(binding.policy_in(record_.volume)).summary;
  if (is_new) require_declared(policy, binding.parameters);
  for (const auto& [name, value] : given) {
    if (!uses_secret(policy.credentials, name))
      throw Error("the policy {} has no use for a secret named {}", policy.name, quote(name));
  }
  if (!is_new) given.insert(given_.begin(), given_.end());
  next.given_secrets.clear();
  for (const auto& [name, value] : given) next.given_secrets.push_back(name);
  SandboxSettings change =
      settings_for(next, given, is_new ? Secrets{} : serving()->record().settings.secrets);
  apply(std::move(change), std::move(next));
  given_ = std::move(given);
}

void PodSandbox::bind(const SandboxSettings& change) {
  if (serving() == nullptr) throw Error("the sandbox of the pod {} is closed", record_.id.name);
  Binding binding = record_.bound;
  if (change.policy && *change.policy != binding.policy) binding = {*change.policy, {}, binding.run_id};
  for (const auto& [name, value] : change.parameters) binding.parameters[name] = value;
  binding.run_id = change.run_id.value_or(binding.run_id);
  const Pod* pod = around_.view.find(record_.id);
  switch_to(binding, pod != nullptr ? binding_in(pod->annotations) : record_.annotated, change.secrets);
  reconcile();
}

void PodSandbox::republish(Secrets published, Secrets tokens) {
  tokens_ = std::move(tokens);
  published_ = std::move(published);
  unsent_for_ = {};
  counted_until_ = Clock::now();
  if (serving() != nullptr && !fs::exists(record_.target / kStatusFile)) {
    write_trust();
    status_.clear();
  }
  reconcile();
  save_deadline();
}

void PodSandbox::obey_annotations() {
  const Pod* pod = around_.view.find(record_.id);
  if (pod == nullptr) return;
  const Binding annotated = binding_in(pod->annotations);
  std::string problem;
  try {
    // A new run ID alone does not undo a binding that was made by command.
    Binding binding = annotated.same_rules(record_.annotated) ? record_.bound : annotated;
    binding.run_id = annotated.run_id;
    if (annotated != record_.annotated) switch_to(binding, annotated, {});
  } catch (const StillMinting&) {
    minting_ = true;
    return;
  } catch (const Error& error) {
    problem = fmt::format("the annotations are not in force: {}", error.what());
  }
  set_problem("BindingRefused", problem);
}

// Apart from the policy, so that a bad edit of that cannot hold up a revocation.
void PodSandbox::refresh_secrets() {
  const std::vector<Credential> credentials = serving()->record().policy.credentials;
  Secrets held = serving()->record().settings.secrets;
  std::string problem;
  try {
    Secrets next = secrets_for(credentials, offered(given_), held, problem);
    // Revocations go first, so that a bad value of another key cannot hold them up either.
    for (auto& [name, value] : held) {
      if (next.contains(name) && next.at(name).empty()) value = Secret();
    }
    apply({.secrets = std::move(held)}, record_);
    apply({.secrets = std::move(next), .pod_tokens = tokens_for(credentials)}, record_);
  } catch (const Error& error) {
    problem = error.what();
  }
  set_problem("SecretInvalid", problem);
}

// A pod can gain an annotation or an ephemeral container after it has been admitted.
bool PodSandbox::is_holdable() {
  const Pod* pod = around_.view.find(record_.id);
  const std::string causes = pod != nullptr ? why_to_deny(*pod, around_.settings, around_.family_guard) : "";
  if (causes.empty()) {
    set_problem("CannotHold", "");
  } else {
    deny("CannotHold", causes);
  }
  return causes.empty();
}

void PodSandbox::refresh_policy() {
  const std::string name = record_.bound.policy_in(record_.volume);
  const PolicyObject* policy = around_.view.policies.find(record_.id.space, name);
  if (policy == nullptr || policy->deleting) {
    set_problem("PolicyInvalid", "");
    deny("PolicyDeleted", fmt::format("the EgressPolicy {} is deleted", name));
    return;
  }
  set_problem("PolicyDeleted", "");
  std::string problem;
  try {
    PodRecord next = record_;
    next.denied = false;
    SandboxSettings change = settings_for(next, given_, serving()->record().settings.secrets);
    apply(std::move(change), std::move(next));
  } catch (const StillMinting&) {
    minting_ = true;
    return;
  } catch (const Error& error) {
    std::string_view outcome =
        record_.denied ? "everything is denied" : "the last good policy stays in force";
    if (serving() == nullptr) outcome = "the sandbox is closed";
    problem = fmt::format("{}; {}", error.what(), outcome);
  }
  if (set_problem("PolicyInvalid", problem))
    around_.raise({policy->id, "PolicyInvalid", fmt::format("for the pod {}: {}", record_.id.name, problem),
                   true, true});
}

void PodSandbox::deny(std::string_view reason, const std::string& why) {
  if (serving() == nullptr) return;
  PodRecord next = record_;
  next.denied = true;
  try {
    apply(denying(), std::move(next));
  } catch (const Error& error) {
    if (serving() != nullptr) serving()->close(fmt::format("{}, and {}", why, error.what()));
  }
  set_problem(reason, why + ": everything is denied");
}

void PodSandbox::reconcile() {
  minting_ = false;
  const bool may_open = is_holdable() && around_.view.pods.listed && around_.view.policies.listed;
  if (may_open && serving() != nullptr) obey_annotations();
  if (serving() != nullptr) refresh_secrets();
  if (may_open && serving() != nullptr) refresh_policy();
  report();
}

bool PodSandbox::follow_network() {
  Sandbox* sandbox = serving();
  if (sandbox == nullptr || !sandbox->cgroup().populated()) return true;
  const PodNetwork network =
      find_pod_network(sandbox->cgroup(), sandbox->record().network_namespace, record_.host_users);
  if (!network.found) return network.unchanged;
  sandbox->update({.network_namespace = path_of(network.found.get()), .ipv6_only = network.ipv6_only});
  report();
  return true;
}

}  // namespace postern::kubernetes
