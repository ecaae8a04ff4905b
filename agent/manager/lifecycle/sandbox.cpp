// The steps of a sandbox's life. What watches over it between them is in sandbox_health.cpp.
#include "agent/manager/lifecycle/sandbox.hpp"

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include "agent/manager/lifecycle/narrowing.hpp"
#include "common/host/network_namespace.hpp"
#include "common/policy/policy_json.hpp"
#include "common/words.hpp"

namespace postern {
namespace {

// Before the sandbox has any file, so that one that the core refuses leaves none.
CgroupRef hold(CoreLink& core, CgroupRef cgroup, const Record& record) {
  core.ask<&core::Kernel::hold>(cgroup.id(), cgroup.path(), record.settings.stack);
  return cgroup;
}

// All that a sandbox keeps once it is no longer serving.
Record stripped(const Record& record, Phase phase) {
  return {.id = record.id,
          .phase = phase,
          .settings = {.name = record.settings.name,
                       .cgroup = record.settings.cgroup,
                       .run_id = record.settings.run_id,
                       .accepted_risks = record.settings.accepted_risks,
                       .stack = record.settings.stack,
                       .labels = record.settings.labels},
          .synthetic = record.synthetic};
}

bool revokes(const SandboxSettings& change, const SandboxSettings& settings) {
  return std::ranges::any_of(change.secrets, [&](const auto& secret) {
    const auto held = settings.secrets.find(secret.first);
    return secret.second.empty() && held != settings.secrets.end() && !held->second.empty();
  });
}

void note_credentials(Journal& journal, const AuditLog& audit, const Record& before, const Record& after) {
  const auto old_values = bind_credentials(before.policy, before.settings.secrets);
  const auto new_values = bind_credentials(after.policy, after.settings.secrets);
  const auto note = [&](std::string_view action, const std::string& name, const Secret& value) {
    const std::string fingerprint = audit.fingerprint(journal.subject(), value);
    journal.note({.layer = "credential", .action = action, .credential = name, .fingerprint = fingerprint});
  };
  for (const auto& [name, credential] : new_values) {
    const auto old = old_values.find(name);
    if (old == old_values.end()) note("load", name, credential.value);
    if (old != old_values.end() && old->second.value != credential.value)
      note("rotate", name, credential.value);
  }
  for (const auto& [name, credential] : old_values) {
    if (!new_values.contains(name)) note("drop", name, credential.value);
  }
}

}  // namespace

Subject subject_of(const Record& record) {
  auto labels = record.settings.labels;
  const bool serving = record.phase == Phase::serving;
  return {.id = record.id,
          .name = labels.contains("pod") ? labels["pod"] : record.settings.name.value_or(""),
          .run_id = record.settings.run_id.value_or(""),
          .policy_name = record.policy.name,
          .policy_digest = serving ? policy_digest(record.policy) : "",
          .namespace_name = labels["namespace"],
          .uid = labels["uid"]};
}

pid_t init_of(const Record& record) {
  const auto label = record.settings.labels.find("init");
  return label == record.settings.labels.end() ? 0
                                               : static_cast<pid_t>(parse_decimal(label->second).value_or(0));
}

fs::path sandbox_directory(const NodeSettings& node, std::uint64_t id) {
  return private_directory(node) / "sandboxes" / std::to_string(id);
}

fs::path runs_directory(const NodeSettings& node) {
  return private_directory(node) / "runs";
}

void erase_sandbox(const Facilities& node, std::uint64_t id, const std::optional<std::string>& name) {
  node.core.ask<&core::Kernel::release>(id);
  if (name) node.core.ask<&core::Files::remove_trust>(*name);
  remove_tree(sandbox_directory(node.settings, id));
}

Sandbox::Sandbox(const Facilities& node, CgroupRef cgroup, Record record)
    : node_(node),
      cgroup_(hold(node.core, std::move(cgroup), record)),
      record_(std::move(record)),
      journal_(node.loop, node.audit, sandbox_directory(node.settings, record_.id)),
      supervisor_(
          node.loop, node.core, record_.id, journal_, sandbox_directory(node.settings, record_.id),
          {.demanded = [this](std::string_view credential) { node_.ledger.demand(record_.id, credential); },
           .switching_lane = [this] { switch_lane(); },
           .settled =
               [this] {
                 if (std::exchange(awaits_ports_, false)) check();
                 after_settling();
               }}) {
  journal_.identify(subject_of(record_));
  hold_leases();
}

void Sandbox::account_for_traffic() {
  for (const auto& [id, flows] : node_.core.ask<&core::Kernel::direct_flows>(std::vector{record_.id}))
    journal_.account_for_traffic(flows);
}

void Sandbox::commit(Record record) {
  account_for_traffic();
  save_record(sandbox_directory(node_.settings, record.id), record);
  // What has happened so far, happened under the earlier policy.
  journal_.collect_all();
  journal_.identify(subject_of(record));
  note_credentials(journal_, node_.audit, record_, record);
  note_grants(record);
  record_ = std::move(record);
  hold_leases();
}

Async<std::optional<Compiled>> Sandbox::compile(const Turn& turn, const SandboxSettings& settings,
                                                const SandboxSettings& change,
                                                const GivesWay& gives_way) const {
  std::optional<Compilation> job = compilation_for(settings, change, settings.policy.has_value());
  if (!job) co_return std::nullopt;
  auto labels = change.labels.contains("namespace") ? change.labels : settings.labels;
  job->ceilings = ceilings_for(node_.settings, labels["namespace"]);
  Compiled compiled = co_await await_compiler(node_, labels["namespace"], std::move(*job),
                                              [&] { return !turn.is_held() || (gives_way && gives_way()); });
  turn.require_held();
  co_return compiled;
}

Async<Sandbox::Admission> Sandbox::admit(const Turn& turn, SandboxSettings settings, pid_t caller) {
  Admission admission{
      {.id = record_.id, .phase = Phase::serving, .synthetic = node_.settings.synthetic}, {}, caller};
  Record& next = admission.record;
  if (settings.grants) throw Error("a grant is for a sandbox that is serving: add it first");
  admit_paths(settings);
  std::optional<Compiled> compiled = co_await compile(turn, {}, settings, {});
  apply_change(next.settings, next.policy, std::move(settings), std::move(compiled));
  require_holdable(next, node_.settings, node_.core);
  // The workers of its earlier life record their flows under that life.
  co_await supervisor_.settle();
  turn.require_held();
  // The workload may have changed while a provider was waited for.
  do {
    co_await survey_for_admission(turn, admission);
  } while (co_await await_leases(turn, next, {}));
  next.authority = make_authority(fmt::format("postern sandbox {}", record_.id));
  co_return admission;
}

Async<> Sandbox::open(const Turn& turn, Admission admission) {
  Record& next = admission.record;
  // A crash from here to the next commit leaves it closed, until its cgroup is empty or it is added again.
  if (next.settings.name != record_.settings.name) node_.core.ask<&core::Files::remove_trust>(name());
  Record closed = stripped(next, Phase::closed);
  closed.gap = record_.gap;
  const bool changes_stack = closed.settings.stack != record_.settings.stack;
  commit(std::move(closed));
  if (changes_stack) hold(node_.core, cgroup_, record_);
  ask<&core::Kernel::ensure>();
  ask<&core::Kernel::deny_all>(limits_for(next, node_.settings).events);
  co_await survey_by_claims(turn, admission);
  caller_ = admission.caller;
  network_namespace_ = std::move(admission.network_namespace);
  change_to(std::move(next), "start");
  if (follows_witness()) note_move(ask<&core::Workloads::choose_witness>(init_of(record_)));
  co_await await_worker();
}

Async<> Sandbox::await_worker() {
  co_await supervisor_.settle();
  if (is_erased_ || record_.phase != Phase::serving)
    throw Cancelled("the sandbox {} was closed meanwhile", name());
  if (!supervisor_.failure().empty()) throw Error("{}", supervisor_.failure());
}

Async<> Sandbox::update(SandboxSettings change, GivesWay gives_way) {
  const auto self = shared_from_this();
  if (change.name || change.cgroup || change.await_namespace || change.dial_from_sandbox || change.stack) {
    throw Error(
        "name, cgroup, awaitNamespace, dialFromSandbox and stack cannot change: remove the sandbox, and add "
        "it again");
  }
  if (revokes(change, record_.settings)) node_.turns.cancel(id(), "a secret was revoked while it waited");
  Turn turn = co_await node_.turns.take(id());
  require_serving();
  admit_paths(change);
  Descriptor moved = change.found_namespace ? duplicate(change.found_namespace->get()) : Descriptor();
  if (change.network_namespace) moved = ask<&core::Workloads::open_namespace>(*change.network_namespace);
  std::optional<Compiled> compiled = co_await compile(turn, record_.settings, change, gives_way);
  Record next = record_;
  const std::map<std::string, SecretFile> files = change.secret_files;
  const bool grants = change.grants && !change.grants->empty();
  apply_change(next.settings, next.policy, std::move(change), std::move(compiled));
  if (grants) require_grantable(next);
  if (next.policy.egress != record_.policy.egress || next.settings.resolvers != record_.settings.resolvers)
    require_holdable(next, node_.settings, node_.core);
  do {
    if (!files.empty()) co_await survey_secret_files(turn, next, files);
  } while (co_await await_leases(turn, next, gives_way));

  if (moved) next.network_namespace = namespace_number(path_of(moved.get()));
  if (next.network_namespace != record_.network_namespace) {
    // A namespace that cannot take listeners is refused while the old ones still serve.
    std::shared_ptr<const Listeners> listeners = open_listeners(moved);
    // The old worker's flows belong on the record under the old policy.
    leave_namespace();
    is_moving_ = true;
    co_await supervisor_.settle();
    is_moving_ = false;
    turn.require_held();
    listeners_ = std::move(listeners);
    network_namespace_ = std::move(moved);
  }
  node_.events.collect();
  // The supervisor may have switched lanes meanwhile.
  next.serving_lane = record_.serving_lane;
  if (!grants) next.gap.clear();
  try {
    change_to(next, "update");
  } catch (const Error&) {
    // If it was refused, the next check goes back to the namespace on record.
    if (next.network_namespace != record_.network_namespace) leave_namespace();
    throw;
  }
  turn.end();
  co_await await_worker();
}

void Sandbox::require_serving() const {
  if (is_erased_ || record_.phase != Phase::serving)
    throw Error("the sandbox {} is closed: add it again", name());
}

Async<> Sandbox::replace_worker(bool force) {
  const auto self = shared_from_this();
  Turn turn = co_await node_.turns.take(id());
  co_await supervisor_.settle();
  turn.require_held();
  if (is_erased_ || record_.phase != Phase::serving)
    throw Error("the sandbox {} is closed, and has no worker", name());
  const std::uint32_t lane = 1 - record_.serving_lane;
  // The upgrade has made this replacement already.
  if (!force && supervisor_.is_outdated(lane) && !supervisor_.is_outdated(record_.serving_lane)) co_return;
  if (const auto pid = supervisor_.pid(lane); pid && !force) {
    throw Error(
        "process {} is still finishing the flows of {} from an earlier replacement: wait, or cut them "
        "with --force",
        *pid, name());
  }
  supervisor_.kill(lane);
  co_await supervisor_.await_death(lane);
  turn.require_held();
  Record next = record_;
  next.serving_lane = lane;
  change_to(std::move(next), "replace-worker");
  turn.end();
  co_await await_worker();
}

void Sandbox::kill_unsettled_workers() {
  if (supervisor_.is_settled()) return;
  for (std::uint32_t lane = 0; lane < kLanes; ++lane) supervisor_.kill(lane);
  supervisor_.stop();
}

void Sandbox::switch_lane() {
  Record next = record_;
  next.serving_lane = 1 - record_.serving_lane;
  commit(std::move(next));
  journal_.note({.action = "replace-worker", .detail = "it was of another version"});
}

void Sandbox::change_to(Record record, std::string_view action) {
  const Subject earlier = journal_.subject();
  const bool narrows = takes_away(record_, record);
  // Staged entries decide nothing. After a crash, the next agent deletes them.
  std::optional<Plan> plan;
  try {
    plan.emplace(record, node_.settings, node_.core);
    ask<&core::Kernel::stage>(plan->tables(), true);
    commit(std::move(record));
  } catch (const Error& error) {
    ask<&core::Kernel::discard>();
    if (!narrows) throw;
    const std::string why = fmt::format(
        "it is closed, since a change that takes something away cannot be applied: {}", error.what());
    close(why, why);
    throw Error("the sandbox {}: {}", name(), why);
  }
  const Subject& subject = journal_.subject();
  const bool is_news = subject.policy_digest != earlier.policy_digest || subject.run_id != earlier.run_id;
  // The digest is of these very bytes.
  const std::string policy = is_news ? boost::json::serialize(policy_to_json(record_.policy)) : "";
  if (!settings_trouble_.empty()) review_settings();
  auto labels = action == "start" ? record_.settings.labels : std::map<std::string, std::string>();
  journal_.note({.action = action,
                 .detail = cgroup_.path(),
                 .resolved_policy = policy,
                 .learning = record_.policy.mode == Mode::learn,
                 .user = labels["user"],
                 .program = labels["program"]});
  put_in_force(*plan);
}

// A flow needs the consent of the kernel and, if it is steered, of the worker. So between telling one and
// the other, what both policies allow goes on, and what neither allows stays denied.
void Sandbox::put_in_force(const Plan& plan) {
  in_force_ = awaits_ports_ = false;
  resolver_version_ = plan.resolver_version;
  const std::uint32_t events = plan.configuration.limits.events;
  try {
    if (record_.network_namespace != 0) ensure_listeners();
  } catch (const Error&) {
    listeners_.reset();
    activate(events);
    leave_namespace();
    throw;
  }
  activate(events);
  if (listeners_) assign_worker(plan.configuration);
  reset_connections();
  node_.core.ask<&core::Files::write_trust>(name(), trust(trust_directory(node_.settings, name())));
  in_force_ = !awaits_ports_;
  trouble_.clear();
}

TrustFiles Sandbox::trust(const std::optional<fs::path>& directory) const {
  return trust_files(record_.policy, record_.authority.certificate,
                     upstream_authorities_for(record_, node_.settings) + node_.public_roots, directory);
}

// The kernel may hold a wider policy than the record, so all is denied until a later check succeeds. No share
// is required: the policy was admitted, and grows only by the node's doing.
void Sandbox::resume() {
  if (record_.phase == Phase::serving) {
    std::optional<Plan> plan;
    try {
      plan.emplace(record_, node_.settings, node_.core);
      ask<&core::Kernel::stage>(plan->tables(), false);
    } catch (const Error& error) {
      in_force_ = false;
      ask<&core::Kernel::deny_all>(node_.settings.limits.events);
      throw Error("everything is denied, since its policy cannot be put in force: {}", error.what());
    }
    hold_leases();
    return put_in_force(*plan);
  }
  resolver_version_.clear();
  ask<&core::Kernel::deny_all>(node_.settings.limits.events);
  leave_namespace();
  in_force_ = true;
}

void Sandbox::adopt() {
  journal_.note({.action = "adopt", .detail = cgroup_.path()});
  if (journal_.was_reset()) {
    journal_.note(
        {.action = "events-damaged", .detail = "the worker had spoilt its state file: both are made anew"});
    for (std::uint32_t lane = 0; lane < kLanes; ++lane) supervisor_.kill(lane);
  }
  journal_.collect_all();
  review_settings();
  note_repairs(ask<&core::Kernel::ensure>());
  resume();
}

void Sandbox::close(std::string_view why, std::string problem) {
  node_.turns.cancel(id(), "the sandbox was closed while it waited");
  node_.ledger.release(record_.id);
  if (record_.phase != Phase::serving && record_.gap.empty()) return;
  Record next = stripped(record_, Phase::closed);
  next.gap = std::move(problem);
  commit(std::move(next));
  settings_trouble_.clear();
  in_force_ = false;
  resume();
  journal_.note({.action = "close", .detail = std::string(why)});
  reset_connections();
}

void Sandbox::begin_erasing() {
  is_erased_ = true;
  node_.ledger.release(record_.id);
  // Flows that are cut now belong on the record under the policy that allowed them.
  leave_namespace();
}

Async<> Sandbox::erase(std::string why) {
  co_await supervisor_.settle();
  // An earlier attempt may have come this far.
  if (record_.phase != Phase::gone) {
    node_.events.collect();
    journal_.account_for_drops(ask<&core::Kernel::counters>().events_dropped);
    commit(stripped(record_, Phase::gone));
    journal_.note({.action = "end", .detail = std::move(why)});
  }
  for (std::uint32_t lane = 0; lane < kLanes; ++lane) co_await supervisor_.await_death(lane);
  erase_sandbox(node_, record_.id, name());
}

}  // namespace postern
