// Keeps a sandbox's credentials current between the steps of its life: leases, and secrets from files.
#include <spdlog/spdlog.h>

#include "agent/leases/ledger.hpp"
#include "agent/sandbox/orders.hpp"
#include "agent/sandbox/sandbox.hpp"

namespace postern {

void Sandbox::prepare_leases(const Record& next) {
  const std::vector<Order> orders = orders_for(next, node_.settings);
  if (!orders.empty()) node_.ledger.prepare(subject_of(next), orders);
}

void Sandbox::hold_leases() {
  node_.ledger.hold(journal_.subject(), orders_for(record_, node_.settings), [this] {
    // Otherwise the next check puts everything in force.
    if (in_force_ && listeners_) assign_worker(Plan(record_, node_.settings).configuration);
  });
}

void Sandbox::assign_worker(Configuration configuration) {
  node_.ledger.add_values(record_.id, configuration);
  const bool own = record_.settings.dial_from_sandbox.value_or(false);
  Secret encoded = encode(configuration);
  leave_outdated_worker(encoded);
  supervisor_.assign({std::move(encoded), record_.serving_lane, configuration.limits.memory_mib, &*listeners_,
                      (own ? network_namespace_ : node_.network_namespace).get()});
}

// `run` hides a secret's file from its command. The agent has only the file's own permissions.
void Sandbox::require_private_files(const SandboxSettings& change) const {
  if (node_.settings.is_run) return;
  for (const auto& [name, file] : change.secret_files) require_private(file);
}

// A file that is spoilt changes nothing, and holds up no other.
void Sandbox::follow_secret_files() {
  std::string trouble;
  // An update replaces the record.
  for (const auto& [name, file] : std::map(record_.settings.secret_files)) {
    try {
      if (!node_.settings.is_run) require_private(file);
      const std::optional<Secret> value = read_again(name, file);
      if (!value || *value == record_.settings.secrets.at(name)) continue;
      Record next = record_;
      apply_change(next.settings, {.secrets = {{name, *value}}, .secret_files = {{name, file}}},
                   &next.policy);
      change_to(std::move(next), "update");
    } catch (const Error& error) {
      trouble = fmt::format("the secret {} keeps its last value: {}", name, error.what());
    }
  }
  if (!trouble.empty() && trouble != file_trouble_) {
    spdlog::warn("sandbox {}: {}", name(), trouble);
    journal_.note({.layer = "credential", .action = "rotate-failed", .detail = trouble});
  }
  file_trouble_ = std::move(trouble);
}

}  // namespace postern
