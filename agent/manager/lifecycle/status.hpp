// What the agent says of its sandboxes and of itself. No field holds a secret.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/manager/credentials/trust.hpp"
#include "agent/manager/lifecycle/record.hpp"

namespace postern {

struct SandboxStatus {
  std::uint64_t id = 0;
  std::string name;
  std::string run_id;
  fs::path cgroup;
  Phase phase = Phase::closed;
  bool healthy = false;
  std::vector<std::string> problems;
  std::vector<Finding> risks;
  std::string policy_name;
  std::string policy_digest;
  bool learning = false;
  std::vector<std::string> credentials;
  std::map<std::string, std::string> leases;  // by credential
  std::optional<std::vector<GrantedRule>> grants;
  fs::path trust_directory;
  Environment environment;
  std::optional<pid_t> worker_pid;
  std::optional<pid_t> draining_pid;
  std::uint64_t worker_restarts = 0;
  LimitValues limits;
  std::map<std::string, std::uint64_t> counters;
};

void json_fields(SandboxStatus& status, auto& visit) {
  visit("id", status.id), visit("name", status.name), visit("runId", status.run_id);
  visit("cgroup", status.cgroup), visit("state", status.phase), visit("healthy", status.healthy);
  visit("problems", status.problems), visit("risks", status.risks);
  visit("policyName", status.policy_name), visit("policyDigest", status.policy_digest);
  visit("credentials", status.credentials), visit("trustDirectory", status.trust_directory);
  visit("environment", status.environment), visit("workerPid", status.worker_pid);
  visit("drainingPid", status.draining_pid), visit("workerRestarts", status.worker_restarts);
  visit("limits", status.limits), visit("counters", status.counters), visit("leases", status.leases);
  visit("learning", status.learning), visit("grants", status.grants);
}

struct NodeStatus {
  std::string name;
  std::string version;
  pid_t pid = 0;
  bool healthy = false;
  bool family_guard = false;
  bool memory_controller = false;
  fs::path pin_directory;
  std::vector<std::string> problems;
  std::vector<SandboxStatus> sandboxes;
};

void json_fields(NodeStatus& status, auto& visit) {
  visit("node", status.name), visit("version", status.version), visit("pid", status.pid);
  visit("healthy", status.healthy), visit("familyGuard", status.family_guard);
  visit("memoryController", status.memory_controller), visit("pinDirectory", status.pin_directory);
  visit("problems", status.problems), visit("sandboxes", status.sandboxes);
}

}  // namespace postern
