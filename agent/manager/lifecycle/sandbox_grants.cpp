// Admits a sandbox's grants, records them, and ends those whose time is over.
#include <algorithm>

#include "agent/manager/lifecycle/sandbox.hpp"
#include "common/policy/requests/grants.hpp"

namespace postern {

// The compiler has judged all that does not depend on the node.
void Sandbox::require_grantable(const Record& next) const {
  const auto without_grants = [](Policy policy) {
    std::erase_if(policy.egress, [](const EgressRule& rule) { return !rule.granted_by.empty(); });
    return policy;
  };
  if (without_grants(next.policy) != without_grants(record_.policy))
    throw Error("a grant cannot change the policy's own rules: update the policy first");
  for (const EgressRule& rule : next.policy.egress) {
    if (rule.granted_by.empty() || rule.cidrs.empty()) continue;
    const bool is_udp = rule.protocol == Protocol::udp;
    if (node_.settings.is_run && is_udp) throw Error("`run` does not relay UDP");
    if (!node_.settings.is_run && rule.until != 0)
      throw Error("the kernel holds a grant by address, and could not end it on time without the agent");
    if (&rule != &next.policy.egress.back()) continue;
    const Reason reason =
        Plan(next, node_.settings, node_.core)
            .matcher.judge_address(rule.cidrs[0], rule.ports[0], is_udp ? Transport::udp : Transport::tcp)
            .reason;
    if (reason != Reason::allowed) throw Error("the address guard refuses it as {}", reason_name(reason));
  }
}

Async<> Sandbox::try_grant(GrantedRule grant) {
  const auto self = shared_from_this();
  const Turn turn = co_await node_.turns.take(id());
  require_serving();
  SandboxSettings change;
  change.grants = {std::move(grant)};
  std::optional<Compiled> compiled = co_await compile(turn, record_.settings, change, {});
  Record next = record_;
  apply_change(next.settings, next.policy, std::move(change), std::move(compiled));
  require_holdable(next, node_.settings, node_.core);
  require_grantable(next);
}

void Sandbox::note_grants(const Record& next) {
  const auto note_missing = [&](std::string_view action, const auto& grants, const auto& others) {
    for (const GrantedRule& grant : grants.value_or(std::vector<GrantedRule>())) {
      if (others && std::ranges::count(*others, grant) > 0) continue;
      journal_.note(
          {.action = action, .detail = fmt::format("{}, by {}", grant.rule, grant.by), .grant = &grant});
    }
  };
  note_missing("grant-end", record_.settings.grants, next.settings.grants);
  note_missing("grant", next.settings.grants, record_.settings.grants);
}

// The worker has ended them already, by its own clock.
void Sandbox::end_expired_grants() {
  const std::time_t now = std::chrono::system_clock::to_time_t(std::chrono::system_clock::now());
  const auto is_over = [now](const auto& grant) { return has_expired(grant, now); };
  const auto& grants = record_.settings.grants;
  if (!grants || std::ranges::none_of(*grants, is_over) || node_.turns.is_taken(id())) return;
  Record next = record_;
  std::erase_if(next.policy.egress, is_over);
  if (std::erase_if(*next.settings.grants, is_over) == grants->size()) next.settings.grants.reset();
  change_to(std::move(next), "update");
}

}  // namespace postern
