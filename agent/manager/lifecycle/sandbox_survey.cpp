// What a sandbox asks of the surveys of its workload, and what it makes of their findings.
#include <algorithm>

#include "agent/manager/lifecycle/sandbox.hpp"
#include "common/host/network_namespace.hpp"

namespace postern {
namespace {

// A runtime's helper passes through a pod's cgroup with every capability, whenever it starts a process.
constexpr std::chrono::seconds kMaxHelperLife{3};
// A check that comes this soon after a survey starts no other.
constexpr std::chrono::milliseconds kSurveyRest{250};

}  // namespace

SurveyOrder Sandbox::order_for(const std::map<std::string, SecretFile>& files,
                               const Descriptor& network_namespace) const {
  return {.init = init_of(record_),
          .judges_powers = true,
          .files = files,
          .network_owner = owner_of(network_namespace)};
}

Async<Survey> Sandbox::survey(const Turn& turn, SurveyOrder order) const {
  return survey_for_change(node_.loop, node_.core, node_.turns.changed(), turn, cgroup_, std::move(order));
}

Async<> Sandbox::survey_for_admission(const Turn& turn, Admission& admission) const {
  const SandboxSettings& settings = admission.record.settings;
  const auto& named = settings.network_namespace;
  Descriptor& network_namespace = admission.network_namespace;
  network_namespace = named ? ask<&core::Workloads::open_namespace>(*named) : Descriptor();
  const bool finds_namespace = !named && !settings.await_namespace.value_or(false);
  if (finds_namespace && settings.stack) throw Error("stack needs networkNamespace or awaitNamespace");
  // Where no finding could refuse it, a slow survey must not keep the workload's network open.
  const auto is_accepted = [&](std::string_view risk) {
    return accepts(admission.record, node_.settings, parse_risk(risk));
  };
  if (finds_namespace || (!settings.stack && !std::ranges::all_of(json_names(Risk{}), is_accepted))) {
    SurveyOrder order = order_for(settings.secret_files, network_namespace);
    order.caller = admission.caller;
    order.init = init_of(admission.record);
    order.searches_sockets = true;
    if (finds_namespace) order.network_namespace = 0;
    Survey found = co_await survey(turn, std::move(order));
    require_accepted(admission.record, one_for_each_risk(std::move(found.findings)));
    if (finds_namespace)
      network_namespace = found.network_namespace ? std::move(found.network_namespace)
                                                  : duplicate(node_.facts.network_namespace.get());
  }
  admission.record.network_namespace = namespace_number(path_of(network_namespace.get()));
}

// Where the kernel cannot be read, only the programs can tell a socket's cgroup, once they are attached.
Async<> Sandbox::survey_by_claims(const Turn& turn, const Admission& admission) const {
  if (accepts(record_, node_.settings, Risk::foreign_sockets) || record_.settings.stack) co_return;
  if (node_.settings.is_run || !cgroup_.populated() ||
      node_.core.ask<&core::Workloads::search_reads_kernel>())
    co_return;
  Survey found =
      co_await survey(turn, {.caller = admission.caller, .searches_sockets = true, .claims = true});
  require_accepted(admission.record, one_for_each_risk(std::move(found.findings)));
}

Async<> Sandbox::survey_secret_files(const Turn& turn, const Record& next,
                                     const std::map<std::string, SecretFile>& files) const {
  if (record_.settings.stack) co_return;
  Survey found = co_await survey(turn, order_for(files, network_namespace_));
  // A risk that has come since the sandbox was added holds up no other change.
  std::erase_if(found.findings, [](const Finding& finding) { return finding.risk != Risk::secret_files; });
  require_accepted(next, one_for_each_risk(std::move(found.findings)));
}

// The worker goes first, so that it records its own flows as cut by the policy.
void Sandbox::reset_connections() {
  if (!ask<&core::Kernel::reset_connections>()) return;
  resets_once_settled_ = true;
  if (supervisor_.is_settled()) after_settling();
}

void Sandbox::after_settling() {
  node_.turns.changed().notify();
  if (is_erased_ || !std::exchange(resets_once_settled_, false)) return;
  resets_ = true;
  reset_since_ = SurveyClock::now();
  start_survey();
}

void Sandbox::start_survey(bool is_routine) {
  surveyor_.start([&] {
    SurveyOrder order = order_for(record_.settings.secret_files, network_namespace_);
    order.is_routine = is_routine;
    // Under a stack of its own, the workload has no process on the host: those are the runtime's.
    order.judges_powers = !node_.settings.is_run && !record_.settings.stack;
    if (!network_namespace_ && record_.network_namespace != 0)
      order.network_namespace = record_.network_namespace;
    order.searches_sockets = order.claims = true;
    order.caller = resets_once_settled_ ? caller_ : std::exchange(caller_, 0);
    order.resets = std::exchange(resets_, false);
    return order;
  });
}

void Sandbox::survey_if_due() {
  if (resets_ || (!node_.settings.is_run && SurveyClock::now() - surveyor_.last_end() > kSurveyRest))
    start_survey(true);
}

bool Sandbox::is_surveyed_since(SurveyClock::time_point since) {
  const bool is_fresh = surveyor_.last_start() >= std::max(since, reset_since_);
  if (!is_fresh) start_survey();
  return is_fresh || surveyor_.is_overdue();
}

Async<> Sandbox::await_survey(SurveyClock::time_point since) {
  const auto self = shared_from_this();
  while (!is_erased_ && !is_surveyed_since(since)) co_await surveyor_.await_end();
}

// Processes come and go, so one that could not have been admitted is reported for as long as it is there.
void Sandbox::receive_survey(Survey survey) {
  if (is_erased_) return;
  if (node_.settings.is_run) survey.findings.clear();
  if (!network_namespace_ && survey.network_namespace &&
      namespace_number(path_of(survey.network_namespace.get())) == record_.network_namespace) {
    network_namespace_ = std::move(survey.network_namespace);
  }
  const auto is_known = [&](const Finding& finding) {
    return std::ranges::count(risks_, finding.risk, &Finding::risk) > 0;
  };
  if (record_.settings.await_namespace.value_or(false) || init_of(record_) != 0) {
    const SurveyClock::time_point now = surveyor_.last_end();
    const auto earlier = std::exchange(sighted_, {});
    std::erase_if(survey.findings, [&](const Finding& finding) {
      const auto seen = earlier.find(finding.detail);
      const auto first_seen = sighted_[finding.detail] = seen == earlier.end() ? now : seen->second;
      return now - first_seen < kMaxHelperLife && !is_known(finding);
    });
  }
  std::vector<Finding> found = one_for_each_risk(std::move(survey.findings));
  for (Finding& finding : found) finding.accepted = accepts(record_, node_.settings, finding.risk);
  std::vector<Finding> news = found;
  std::erase_if(news, is_known);
  risks_ = std::move(found);
  for (const Finding& finding : news) {
    journal_.note({.action = finding.accepted ? "risk-accepted" : "risk",
                   .detail = fmt::format("{}: {}", risk_name(finding.risk), finding.detail)});
  }
  if (resets_) start_survey();
}

}  // namespace postern
