// Watches over a sandbox between the steps of its life: admission, repair and status.
#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "agent/manager/lifecycle/sandbox.hpp"

namespace postern {

void Sandbox::require_accepted(const Record& record, const std::vector<Finding>& findings) const {
  // A container's engine has no flag to pass on.
  const char* remedy = init_of(record) == 0 ? "--accept-risk" : "let the agent's acceptRisks list";
  std::vector<std::string> refusals;
  for (const Finding& finding : findings) {
    if (node_.settings.is_run || accepts(record, node_.settings, finding.risk)) continue;
    refusals.push_back(fmt::format("{} (or {} {})", finding.detail, remedy, risk_name(finding.risk)));
  }
  if (!refusals.empty())
    throw Error("cannot hold {}: {}", cgroup_.path().native(), fmt::join(refusals, "; "));
}

void Sandbox::note_repairs(const std::vector<std::string>& repaired) {
  // A closed sandbox may be one whose programs were never all attached.
  if (repaired.empty() || (record_.phase != Phase::serving && !in_force_)) return;
  // Status shows it even if the record cannot be saved.
  record_.gap = fmt::format("enforcement had lapsed, and was restored: {}", fmt::join(repaired, ", "));
  spdlog::warn("sandbox {}: {}", name(), record_.gap);
  journal_.note({.action = "repair", .detail = record_.gap});
  // The programs may have come back with new maps.
  in_force_ = false;
  commit(record_);
}

// A pod's runtime moves processes of its own, and coverage follows its containers.
bool Sandbox::follows_witness() const {
  return record_.phase == Phase::serving && !node_.settings.is_run &&
         !record_.settings.labels.contains("pod");
}

void Sandbox::note_move(std::string trouble) {
  if (trouble.empty() || !record_.gap.empty()) return;
  record_.gap = std::move(trouble);
  journal_.note({.action = "trouble", .detail = record_.gap});
  commit(record_);
}

void Sandbox::review_settings() {
  settings_trouble_.clear();
  if (record_.phase != Phase::serving) return;
  ++reviews_;
  spawn(node_.loop, review(shared_from_this()));
}

Async<> Sandbox::review([[maybe_unused]] std::shared_ptr<Sandbox> self) {
  SandboxSettings settings = record_.settings;
  std::string trouble;
  try {
    Compilation job = *compilation_for(settings, {}, false);
    // A tenant's name has no space. So reviews, of which a start has many, hold up no tenant's changes.
    const Requester requester{.tenant = subject_of(record_).namespace_name, .queue = "the reviews"};
    job.ceilings = ceilings_for(node_.settings, requester.tenant);
    Compiled compiled = co_await node_.compile(requester, std::move(job));
    Policy policy;
    SandboxSettings reviewed = settings;
    apply_change(reviewed, policy, {}, std::move(compiled));
  } catch (const CompilerFailure& failure) {
    spdlog::warn("sandbox {}: {}", name(), failure.what());
  } catch (const std::exception& error) {
    trouble = fmt::format("its settings stay in force, but this agent would refuse them: {}", error.what());
  }
  --reviews_;
  node_.turns.changed().notify();
  if (trouble.empty() || record_.phase != Phase::serving) co_return;
  const SandboxSettings& now = record_.settings;
  if (now.policy == settings.policy && now.other_policies == settings.other_policies &&
      now.parameters == settings.parameters && now.secrets == settings.secrets) {
    settings_trouble_ = std::move(trouble);
  } else {
    review_settings();
  }
}

bool Sandbox::check() {
  if (is_erased_) return false;
  const core::Checkup found = ask<&core::Kernel::check>(core::CheckOrder{
      follows_witness(), init_of(record_), follows_machine_resolver(record_, node_.settings)});
  if (!found.exists) return false;
  // A pod's cgroup may be empty for a moment, and the kubelet fills it again without asking.
  const bool is_pod = record_.settings.labels.contains("pod");
  // One that postern closed by itself was not removed, and its workload may be yet to come.
  if (record_.phase == Phase::closed && record_.gap.empty() && !cgroup_.populated() && !is_pod &&
      !node_.turns.is_taken(id()))
    return false;
  std::string trouble;
  try {
    if (!found.failure.empty()) throw Error("{}", found.failure);
    note_repairs(found.repaired);
    const std::uint32_t lane = record_.serving_lane;
    if (found.resolver_version != resolver_version_) in_force_ = false;
    const bool can_replace =
        supervisor_.is_settled() && supervisor_.is_outdated(lane) && !supervisor_.pid(1 - lane);
    if (!is_moving_ && (!in_force_ || can_replace)) resume();
    end_expired_grants();
    if (follows_witness()) note_move(found.witness_trouble);
    follow_secret_files();
    journal_.collect();
    journal_.account_for_drops(found.events_dropped);
  } catch (const Error& error) {
    trouble = error.what();
    if (trouble != trouble_) journal_.note({.action = "trouble", .detail = trouble});
  }
  trouble_ = std::move(trouble);
  survey_if_due();
  return true;
}

SandboxStatus Sandbox::status(std::chrono::seconds grace) const {
  const WorkerCounters worker = journal_.state().counters();
  const KernelCounters kernel = ask<&core::Kernel::counters>();
  SandboxStatus status{.id = record_.id,
                       .name = name(),
                       .run_id = journal_.subject().run_id,
                       .cgroup = cgroup_.path(),
                       .phase = record_.phase,
                       .risks = risks_,
                       .policy_name = journal_.subject().policy_name,
                       .policy_digest = journal_.subject().policy_digest,
                       .learning = record_.policy.mode == Mode::learn,
                       .trust_directory = trust_directory(node_.settings, name()),
                       .worker_pid = supervisor_.pid(record_.serving_lane),
                       .draining_pid = supervisor_.pid(1 - record_.serving_lane),
                       .worker_restarts = supervisor_.restarts(),
                       .limits = values_of(limits_for(record_, node_.settings)),
                       .counters = {{"connections", worker.connections},
                                    {"requests", worker.requests},
                                    {"denials", worker.denials},
                                    {"bytesOut", worker.bytes_out},
                                    {"bytesIn", worker.bytes_in},
                                    {"names", worker.names},
                                    {"eventsDropped", worker.events_dropped},
                                    {"kernelAllowed", kernel.allowed},
                                    {"kernelDenials", kernel.denied},
                                    {"kernelEventsDropped", kernel.events_dropped}}};
  status.environment = sandbox_environment(record_.policy, status.trust_directory);
  for (const Credential& credential : record_.policy.credentials)
    status.credentials.push_back(credential.name);
  status.grants = record_.settings.grants;
  status.leases = node_.ledger.leases_of(record_.id);
  status.problems = node_.ledger.problems_of(record_.id);
  for (const std::string& problem : {record_.gap, trouble_, file_trouble_, settings_trouble_,
                                     supervisor_.trouble(), surveyor_.trouble()}) {
    if (!problem.empty()) status.problems.push_back(problem);
  }
  if (supervisor_.is_unsettled_for(grace))
    status.problems.emplace_back("its worker has not yet confirmed the latest change");
  if (supervisor_.is_outdated(record_.serving_lane)) {
    status.problems.emplace_back(
        "its worker is of another version, and is replaced once the one before has finished its flows: cut "
        "those with `postern sandbox replace-worker --force`");
  }
  status.healthy = status.problems.empty() && std::ranges::all_of(risks_, &Finding::accepted);
  return status;
}

}  // namespace postern
