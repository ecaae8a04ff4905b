// The steps that bring a pod's sandbox up to date, and the order in which they are taken.
#include "agent/manager/pods/checks.hpp"
#include "agent/manager/pods/pod_sandbox.hpp"

namespace postern::kubernetes {

void PodSandbox::reconcile() {
  has_news_ = true;
  is_minting_ = false;
  around_.node.facilities().turns.changed().notify();
  if (!std::exchange(is_stepping_, true))
    spawn(around_.node.facilities().loop, take_steps(shared_from_this()));
}

void PodSandbox::enrol_again(CgroupRef cgroup) {
  new_cgroup_ = std::move(cgroup);
  reconcile();
}

void PodSandbox::republish(Secrets published, Secrets tokens) {
  tokens_ = std::move(tokens);
  published_ = std::move(published);
  unsent_for_ = {};
  counted_until_ = Clock::now();
  reconcile();
  if (serving() && !read_status()) {
    write_trust();
    status_.clear();
  }
  save_deadline();
}

void PodSandbox::deny_for_good(std::string reason, std::string why) {
  final_denial_.emplace(std::move(reason), std::move(why));
  reconcile();
}

bool PodSandbox::follow_network() {
  if (new_cgroup_ || new_network_) return false;
  const std::shared_ptr<Sandbox> sandbox = serving();
  if (!sandbox) return !is_stepping_;
  if (record_.stack) return follow_runtime(*sandbox);
  if (!sandbox->cgroup().exists()) return true;
  PodNetwork network = around_.ask<&core::Pods::find_network>(
      record_.id.uid, sandbox->record().network_namespace, record_.host_users);
  if (!network.found) return network.unchanged;
  new_network_ = std::move(network);
  reconcile();
  return false;
}

Async<> PodSandbox::bind(SandboxSettings change) {
  const auto self = shared_from_this();
  const auto command = commands_.emplace_back(std::make_shared<Command>(Command{std::move(change)}));
  reconcile();
  co_await progress_.wait([&] { return command->outcome || is_dropped_; });
  if (!command->outcome) throw Error("the sandbox of the pod {} is closed", record_.id.name);
  if (*command->outcome) std::rethrow_exception(*command->outcome);
  co_await settle();
}

Async<> PodSandbox::settle() {
  const auto self = shared_from_this();
  co_await progress_.wait([this] { return !is_stepping_ || is_minting_; });
}

void PodSandbox::drop() {
  if (std::exchange(is_dropped_, true)) return;
  reconcile();
  progress_.notify();
}

void PodSandbox::tend() {
  await_secret();
  if (std::exchange(needs_retry_, false)) reconcile();
  // In the middle of a step, the sandbox may be ahead of the pod's record.
  if (!is_stepping_) report();
}

Async<> PodSandbox::take_steps([[maybe_unused]] std::shared_ptr<PodSandbox> self) {
  while (std::exchange(has_news_, false) && !is_dropped_) {
    // Only the last three may wait for a compiler or a provider.
    for (const auto step :
         {&PodSandbox::move_to_new_cgroup, &PodSandbox::move_to_new_network, &PodSandbox::deny_if_unholdable,
          &PodSandbox::refresh_secrets, &PodSandbox::deny_if_policy_deleted, &PodSandbox::refresh_policy,
          &PodSandbox::obey_command, &PodSandbox::obey_annotations}) {
      if (!is_dropped_) co_await attempt((this->*step)());
    }
    try_report();
  }
  is_stepping_ = false;
  progress_.notify();
}

// One step's failure must not keep the others from being taken.
Async<> PodSandbox::attempt(Async<> step) {
  try {
    co_await std::move(step);
  } catch (const Cancelled&) {
    has_news_ = true;
  } catch (const std::exception& error) {
    note_trouble(error.what());
  }
  is_minting_ = false;
}

Async<> PodSandbox::move_to_new_network() {
  if (!new_network_) co_return;
  if (const std::shared_ptr<Sandbox> sandbox = serving()) {
    co_await attempt(
        sandbox->update({.ipv6_only = new_network_->ipv6_only,
                         .found_namespace = std::make_shared<Descriptor>(std::move(new_network_->found))}));
  }
  // Only now, so that no look finds the same namespace again.
  new_network_.reset();
}

Async<> PodSandbox::deny(std::string reason, std::string why) {
  if (!serving()) co_return;
  PodRecord next = record_;
  next.denied = true;
  try {
    co_await apply(denying(), std::move(next));
  } catch (const Error& error) {
    if (serving()) serving()->close(fmt::format("{}, and {}", why, error.what()));
  }
  set_problem(reason, why + ": everything is denied");
}

// A pod can gain an annotation or an ephemeral container after it has been admitted.
Async<> PodSandbox::deny_if_unholdable() {
  const Pod* pod = around_.view.find(record_.id);
  const std::string causes = pod != nullptr ? why_to_deny(*pod, around_.settings, around_.has_family_guard(),
                                                          record_.stack.has_value())
                                            : "";
  may_open_ = causes.empty() && !final_denial_ && around_.view.pods.listed && around_.view.policies.listed;
  if (causes.empty()) {
    set_problem("CannotHold", "");
  } else {
    co_await deny("CannotHold", causes);
  }
  if (final_denial_) co_await deny(final_denial_->first, final_denial_->second);
}

// Apart from the policy, so that a bad edit of that cannot hold up a revocation.
Async<> PodSandbox::refresh_secrets() {
  if (!serving()) co_return;
  const std::vector<Credential> credentials = serving()->record().policy.credentials;
  Secrets kept = held();
  std::string problem;
  try {
    Secrets next = secrets_for(credentials, offered(given_), kept, problem);
    // Revocations go first, so that a bad value of another key cannot hold them up either.
    for (auto& [name, value] : kept) {
      if (next.contains(name) && next.at(name).empty()) value = Secret();
    }
    co_await apply({.secrets = std::move(kept)}, record_);
    co_await apply({.secrets = std::move(next), .pod_tokens = tokens_for(credentials)}, record_);
  } catch (const Cancelled&) {
    throw;
  } catch (const Error& error) {
    problem = error.what();
  }
  set_problem("SecretInvalid", problem);
  if (overdue() && !has_news_ && uses_published_secret())
    serving()->close("its Secret is overdue, and its values could not be dropped");
}

Async<> PodSandbox::deny_if_policy_deleted() {
  if (!may_open_ || !serving()) co_return;
  const std::string name = record_.bound.policy_in(record_.volume);
  const PolicyObject* policy = around_.view.policies.find(record_.id.space, name);
  if (policy != nullptr && !policy->deleting) {
    set_problem("PolicyDeleted", "");
    co_return;
  }
  set_problem("PolicyInvalid", "");
  co_await deny("PolicyDeleted", fmt::format("the EgressPolicy {} is deleted", name));
}

Async<> PodSandbox::obey_command() {
  if (commands_.empty()) co_return;
  const std::shared_ptr<Command> command = commands_.front();
  const SandboxSettings& change = command->change;
  std::exception_ptr failure;
  try {
    if (!serving()) throw Error("the sandbox of the pod {} is closed", record_.id.name);
    if (!may_open_)
      throw Error("the pod {} cannot be bound now: see its Events, and the agent's log", record_.id.name);
    Binding binding = record_.bound;
    if (change.policy && *change.policy != binding.policy) binding = {*change.policy, {}, binding.run_id};
    for (const auto& [name, value] : change.parameters) binding.parameters[name] = value;
    binding.run_id = change.run_id.value_or(binding.run_id);
    const Pod* pod = around_.view.find(record_.id);
    if (pod != nullptr && pod->can_resume && !binding.same_rules(record_.bound))
      throw Error(
          "the pod {} would lose this binding when its Sandbox is suspended: annotate its claim or Sandbox",
          record_.id.name);
    co_await switch_to(binding, pod != nullptr ? binding_in(pod->annotations) : record_.annotated,
                       change.secrets);
  } catch (const Cancelled&) {
    throw;
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  command->outcome = failure;
  commands_.pop_front();
  has_news_ = true;
  progress_.notify();
}

Async<> PodSandbox::obey_annotations() {
  const Pod* pod = around_.view.find(record_.id);
  if (pod == nullptr || !may_open_ || !serving()) co_return;
  const Binding annotated = binding_in(pod->annotations);
  std::string problem;
  try {
    // A new run ID alone does not undo a binding that was made by command.
    Binding binding = annotated.same_rules(record_.annotated) ? record_.bound : annotated;
    binding.run_id = annotated.run_id;
    if (annotated != record_.annotated) {
      co_await switch_to(binding, annotated, {});
      has_news_ = true;
    }
  } catch (const Cancelled&) {
    throw;
  } catch (const Error& error) {
    needs_retry_ = needs_retry_ || dynamic_cast<const CompilerFailure*>(&error) != nullptr;
    problem = fmt::format("the annotations are not in force: {}", error.what());
  }
  set_problem("BindingRefused", problem);
}

Async<> PodSandbox::refresh_policy() {
  const std::string name = record_.bound.policy_in(record_.volume);
  const PolicyObject* object = around_.view.policies.find(record_.id.space, name);
  if (!may_open_ || !serving() || object == nullptr || object->deleting) co_return;
  const Identity policy_id = object->id;
  set_problem("PolicyDeleted", "");
  std::string problem;
  try {
    const KnownPolicy policy = co_await require_policy(name);
    PodRecord next = record_;
    next.denied = false;
    SandboxSettings change = settings_for(policy, next, given_, held());
    co_await apply(std::move(change), std::move(next));
  } catch (const Cancelled&) {
    throw;
  } catch (const Error& error) {
    needs_retry_ = needs_retry_ || dynamic_cast<const CompilerFailure*>(&error) != nullptr;
    std::string_view outcome =
        record_.denied ? "everything is denied" : "the last good policy stays in force";
    if (!serving()) outcome = "the sandbox is closed";
    problem = fmt::format("{}; {}", error.what(), outcome);
  }
  if (set_problem("PolicyInvalid", problem))
    around_.raise({policy_id, "PolicyInvalid", fmt::format("for the pod {}: {}", record_.id.name, problem),
                   true, true});
}

}  // namespace postern::kubernetes
