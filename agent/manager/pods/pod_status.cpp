// What is said of a pod's sandbox: its Events, and the status file in its volume.
#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include "agent/manager/pods/pod_sandbox.hpp"
#include "common/json_codec.hpp"

namespace postern::kubernetes {
namespace {

struct PodStatus {
  std::string state;
  std::string policy;
  std::string digest;
  std::string run_id;
  std::vector<std::string> problems;
};

void json_fields(PodStatus& status, auto& visit) {
  visit("state", status.state), visit("policy", status.policy), visit("digest", status.digest);
  visit("runId", status.run_id), visit("problems", status.problems);
}

}  // namespace

bool PodSandbox::set_problem(std::string_view reason, const std::string& message) {
  std::string& known = problems_[std::string(reason)];
  if (std::exchange(known, message) == message || message.empty()) return false;
  spdlog::warn("pod {}/{}: {}", record_.id.space, record_.id.name, message);
  around_.raise({record_.id, std::string(reason), message});
  return true;
}

void PodSandbox::consider(const FlowEvent& event) {
  if (auto message = denials_.consider(event, record_.id.space, Clock::now()))
    around_.raise(
        {.about = record_.id, .reason = "EgressDenied", .message = std::move(*message), .expendable = true});
}

void PodSandbox::note_trouble(const std::string& trouble) {
  if (std::exchange(trouble_, trouble) == trouble) return;
  spdlog::warn("pod {}/{}: {}", record_.id.space, record_.id.name, trouble);
  around_.raise({record_.id, "WorkerTrouble", trouble});
}

std::optional<std::string> PodSandbox::read_status() const {
  return around_.ask<&core::Volumes::read_status>(record_.volume_id(), record_.stack.has_value());
}

void PodSandbox::try_report() {
  try {
    report();
  } catch (const Error& error) {
    note_trouble(error.what());
  }
}

void PodSandbox::report() {
  if (is_dropped_) return;
  set_problem(
      "RepublishOverdue",
      !overdue()
          ? ""
          : fmt::format(
                "the kubelet has not sent the volume's Secret for over {} s, so the credentials that need it "
                "are suspended until it does. Has it been deleted?",
                around_.settings.kubernetes->republish_limit.count()));
  PodStatus status{"closed", record_.bound.policy_in(record_.volume), "", record_.bound.run_id};
  if (const auto sandbox = serving()) {
    const SandboxStatus found = sandbox->status();
    set_problem("WorkerTrouble", fmt::format("{}", fmt::join(found.problems, "; ")));
    status.state = found.worker_pid ? "in-force" : "starting";
    if (record_.denied) status.state = "denied";
    status.digest = record_.denied ? "" : found.policy_digest;
  }

  const std::string plain = encode_json(status) + "\n";
  if (status.state == "in-force" && plain != announced_) {
    const std::string run = status.run_id.empty() ? "" : fmt::format(", for the run {}", status.run_id);
    around_.raise({record_.id, "PolicyInForce",
                   fmt::format("the policy {} ({}) is in force{}", status.policy, status.digest, run),
                   false});
  }
  // A worker that restarts is no new policy.
  if (status.state != "starting") announced_ = plain;

  // The workload reads this file, so it gets only the reasons: a message can quote the policy.
  for (const auto& [reason, message] : problems_) {
    if (!message.empty()) status.problems.push_back(reason);
  }
  if (std::string text = encode_json(status) + "\n"; text != status_) {
    around_.ask<&core::Volumes::write_status>(record_.volume_id(), record_.stack.has_value(), text);
    status_ = std::move(text);
  }
}

}  // namespace postern::kubernetes
