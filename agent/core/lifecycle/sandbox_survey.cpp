// What a sandbox asks of the surveys of its workload, and what it makes of their findings.
#include <algorithm>

#include "agent/core/lifecycle/sandbox.hpp"
#include "common/host/network_namespace.hpp"

namespace postern {
namespace {

// A runtime's helper passes through a pod's cgroup with every capability, whenever it starts a process.
constexpr std::chrono::seconds kMaxHelperLife{3};
// A check that comes this soon after a survey starts no other.
constexpr std::chrono::milliseconds kSurveyRest{250};

}  // namespace

SurveyRequest Sandbox::request_for(const std::map<std::string, SecretFile>& files,
                                   const Descriptor& network_namespace, Surroundings& surroundings) const {
  return {.cgroup = cgroup_.duplicate(),
          .cgroup_name = cgroup_.name(),
          .init = init_of(record_),
          .powers = PowerCriteria{.family_guard = node_.datapath.has_family_guard(),
                                  .secrets = private_directory(node_.settings),
                                  .fingerprint_key = node_.settings.fingerprint_key_file,
                                  .files = files,
                                  .user_namespace = surroundings.user_namespace(),
                                  .daemons = surroundings.daemons(),
                                  .ancestors = surroundings.cgroups_from(cgroup_.path().parent_path()),
                                  .network_owner = owner_of(network_namespace)}};
}

Async<Survey> Sandbox::survey(const Turn& turn, SurveyRequest request) const {
  return survey_for_change(node_.loop, node_.threads, node_.turns.changed(), turn, std::move(request));
}

Async<> Sandbox::survey_for_admission(const Turn& turn, Admission& admission) const {
  const SandboxSettings& settings = admission.record.settings;
  const auto& named = settings.network_namespace;
  Descriptor& network_namespace = admission.network_namespace;
  network_namespace = named ? open_network_namespace(*named) : Descriptor();
  const bool finds_namespace = !named && !settings.await_namespace.value_or(false);
  if (finds_namespace && settings.stack) throw Error("stack needs networkNamespace or awaitNamespace");
  // Where no finding could refuse it, a slow survey must not keep the workload's network open.
  const auto is_accepted = [&](std::string_view risk) {
    return accepts(admission.record, node_.settings, parse_risk(risk));
  };
  if (finds_namespace || (!settings.stack && !std::ranges::all_of(json_names(Risk{}), is_accepted))) {
    Surroundings surroundings;
    SurveyRequest request = request_for(settings.secret_files, network_namespace, surroundings);
    request.caller = admission.caller;
    request.init = init_of(admission.record);
    request.sockets = enforcement_->search_sockets(false);
    if (finds_namespace) request.network_namespace = 0;
    Survey found = co_await survey(turn, std::move(request));
    require_accepted(admission.record, one_for_each_risk(std::move(found.findings)));
    if (finds_namespace)
      network_namespace =
          found.network_namespace ? std::move(found.network_namespace) : own_network_namespace();
  }
  admission.record.network_namespace = namespace_number(path_of(network_namespace.get()));
}

// Where the kernel cannot be read, only the programs can tell a socket's cgroup, once they are attached.
Async<> Sandbox::survey_by_claims(const Turn& turn, const Admission& admission) const {
  if (accepts(record_, node_.settings, Risk::foreign_sockets) || record_.settings.stack) co_return;
  if (node_.settings.is_run || !cgroup_.populated() || SocketSearch::reads_kernel()) co_return;
  Survey found = co_await survey(turn, {.cgroup = cgroup_.duplicate(),
                                        .cgroup_name = cgroup_.name(),
                                        .caller = admission.caller,
                                        .sockets = enforcement_->search_sockets(false),
                                        .claims = true});
  require_accepted(admission.record, one_for_each_risk(std::move(found.findings)));
}

Async<> Sandbox::survey_secret_files(const Turn& turn, const Record& next,
                                     const std::map<std::string, SecretFile>& files) const {
  if (record_.settings.stack) co_return;
  Surroundings surroundings;
  Survey found = co_await survey(turn, request_for(files, network_namespace_, surroundings));
  // A risk that has come since the sandbox was added holds up no other change.
  std::erase_if(found.findings, [](const Finding& finding) { return finding.risk != Risk::secret_files; });
  require_accepted(next, one_for_each_risk(std::move(found.findings)));
}

// The worker goes first, so that it records its own flows as cut by the policy.
void Sandbox::reset_connections(const ConnectionMatcher& matcher) {
  enforcement_->reset_connections(matcher);
  if (!cgroup_.populated()) return;
  unsettled_reset_ = {matcher.policy(), matcher.node_allowed(), matcher.node_local()};
  if (supervisor_.is_settled()) after_settling();
}

void Sandbox::after_settling() {
  node_.turns.changed().notify();
  if (!unsettled_reset_ || is_erased_) return;
  reset_ = std::exchange(unsettled_reset_, std::nullopt);
  reset_since_ = SurveyClock::now();
  Surroundings surroundings;
  start_survey(surroundings);
}

void Sandbox::start_survey(Surroundings& surroundings) {
  surveyor_.start([&] {
    SurveyRequest request = request_for(record_.settings.secret_files, network_namespace_, surroundings);
    // Under a stack of its own, the workload has no process on the host: those are the runtime's.
    if (node_.settings.is_run || record_.settings.stack) request.powers.reset();
    if (!network_namespace_ && record_.network_namespace != 0)
      request.network_namespace = record_.network_namespace;
    request.sockets = enforcement_->search_sockets(reset_.has_value());
    request.claims = true;
    request.caller = unsettled_reset_ ? caller_ : std::exchange(caller_, 0);
    request.reset = std::exchange(reset_, std::nullopt);
    return request;
  });
}

void Sandbox::survey_if_due(Surroundings& surroundings) {
  if (reset_ || (!node_.settings.is_run && SurveyClock::now() - surveyor_.last_end() > kSurveyRest))
    start_survey(surroundings);
}

bool Sandbox::is_surveyed_since(SurveyClock::time_point since, Surroundings& surroundings) {
  const auto is_fresh = [&] { return surveyor_.last_start() >= std::max(since, reset_since_); };
  if (!is_fresh()) start_survey(surroundings);
  return is_fresh() || surveyor_.is_overdue();
}

Async<> Sandbox::await_survey(SurveyClock::time_point since) {
  const auto self = shared_from_this();
  for (Surroundings surroundings; !is_erased_ && !is_surveyed_since(since, surroundings);)
    co_await surveyor_.await_end();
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
  if (!reset_) return;
  Surroundings surroundings;
  start_survey(surroundings);
}

}  // namespace postern
