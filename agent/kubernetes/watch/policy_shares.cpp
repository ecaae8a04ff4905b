#include "agent/kubernetes/watch/policy_shares.hpp"

namespace postern::kubernetes {

void PolicyShares::forget(const Identity& id) {
  Share& share = shares_[id.space];
  if (const auto known = share.sizes.extract(id.name)) share.total -= known.mapped();
  if (share.sizes.empty()) shares_.erase(id.space);
}

void PolicyShares::apply(Changes<PolicyObject>& changes) {
  if (changes.begins_list) shares_.clear();
  for (const Identity& id : changes.erased) forget(id);
  for (PolicyObject& policy : changes.put) {
    forget(policy.id);
    Share& share = shares_[policy.id.space];
    if (share.total + policy.text.size() > kMaxPolicyMibPerNamespace << 20U) policy.text.clear();
    share.total += share.sizes[policy.id.name] = policy.text.size();
  }
}

}  // namespace postern::kubernetes
