// Compiles a policy into the kernel's prefix tables.
//
// The kernel knows nothing of deny, rule order or the address guard. Each prefix at whose edge a verdict
// can change gets an entry, with the verdict that the matcher gives for it, so the two cannot disagree.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "agent/core/datapath/socket/rules.hpp"
#include "common/policy/address_guard.hpp"
#include "common/policy/connection_matcher.hpp"
#include "common/worker/parent_proxy.hpp"

namespace postern {

struct TableOptions {
  SyntheticRanges synthetic;
  std::span<const Endpoint> resolvers;
  // The sandbox has no route: TCP address rules go through the worker, and UDP ones nowhere.
  bool relay_addresses = false;
  const ParentProxy* proxy = nullptr;
};

std::vector<TableEntry> compile_tables(const ConnectionMatcher& matcher, const TableOptions& options);

}  // namespace postern
