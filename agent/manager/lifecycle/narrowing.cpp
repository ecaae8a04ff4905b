#include "agent/manager/lifecycle/narrowing.hpp"

#include <algorithm>

namespace postern {
namespace {

// The first rule that matches decides, so only one that comes last cannot take another's requests.
bool only_appends(const auto& before, const auto& after) {
  return std::ranges::mismatch(before, after).in1 == before.end();
}

bool keeps_all(const auto& before, const auto& after) {
  return std::ranges::all_of(before, [&](const auto& item) { return std::ranges::count(after, item) > 0; });
}

bool keeps_all_listed(const auto& before, const auto& after) {
  return !before || before->empty() || (after && keeps_all(*before, *after));
}

bool keeps_rules(const Policy& before, const Policy& after) {
  // Learn mode's own rules stand behind the policy's, so there any new rule narrows.
  if (before.mode == Mode::learn && (after.mode != Mode::learn || after.egress != before.egress))
    return false;
  return only_appends(after.deny, before.deny) && only_appends(before.egress, after.egress) &&
         only_appends(before.ingress, after.ingress) && keeps_all(before.credentials, after.credentials);
}

}  // namespace

bool takes_away(const Record& before, const Record& after) {
  if (before.phase != Phase::serving) return false;
  const SandboxSettings& old = before.settings;
  const SandboxSettings& next = after.settings;
  const bool keeps_secrets = std::ranges::all_of(old.secrets, [&](const auto& secret) {
    return secret.second.empty() || std::ranges::count(next.secrets, secret) > 0;
  });
  return !keeps_secrets || !keeps_rules(before.policy, after.policy) ||
         !keeps_all_listed(old.allow_addresses, next.allow_addresses) ||
         !next.upstream_authorities.value_or("").starts_with(old.upstream_authorities.value_or(""));
}

}  // namespace postern
