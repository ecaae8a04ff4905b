#include "common/worker/parent_proxy.hpp"

#include <algorithm>

#include "common/policy/address_guard.hpp"
#include "common/policy/rule_index.hpp"

namespace postern {

bool ParentProxy::excepts(std::string_view name) const {
  HostIndex index;
  for (const std::string& pattern : except_hosts) index.add(pattern, 0);
  return index.first(name, [](Place) { return true; }) != kNowhere;
}

bool ParentProxy::excepts(const Address& address) const {
  return std::ranges::any_of(except_ranges, [&](const Cidr& range) { return range.contains(address); });
}

bool may_be_proxy(const Cidr& range) {
  const Reach reach = reach_of(range);
  return reach == Reach::global || reach == Reach::local;
}

}  // namespace postern
