// The kernel's table of rules: what goes into it, and what it answers.
#pragma once

#include <string>

#include "bpf/layout.h"
#include "common/address.hpp"

namespace postern {

// For one policy. table_shares.hpp bounds what a node's policies hold together.
constexpr std::size_t kMaxTableEntries = 400'000;

struct TableEntry {
  std::uint8_t table = POSTERN_TABLE_TCP;
  std::uint16_t port = 0;
  Cidr range;
  std::uint8_t route = POSTERN_ROUTE_NONE;
  std::uint8_t reason = 0;
  std::string rule;
};

// Whether the programs would admit a TCP connection under this record's policy. For an inbound one, the
// address is the caller's and the port is the sandbox's.
bool admits_connection(int rules_map, const postern_sandbox& sandbox, bool is_inbound,
                       const postern_address& address, std::uint16_t port);

}  // namespace postern
