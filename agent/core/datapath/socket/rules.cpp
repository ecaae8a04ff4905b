#include "agent/core/datapath/socket/rules.hpp"

#include <bpf/bpf.h>

#include "common/error.hpp"

namespace postern {

// As find_rule() in bpf/verdict.h.
bool admits_connection(int rules_map, const postern_sandbox& sandbox, bool is_inbound,
                       const postern_address& address, std::uint16_t port) {
  postern_rule_key key{
      .prefix_bits = POSTERN_RULE_KEY_BITS + 128,
      .table = static_cast<std::uint8_t>(is_inbound ? POSTERN_TABLE_INBOUND : POSTERN_TABLE_TCP),
      .is_v4 = std::bit_cast<Address>(address).is_v4(),
      .sandbox = sandbox.id,
      .generation = sandbox.generation,
      .address = address};
  for (const std::uint16_t listed : {port, std::uint16_t{0}}) {
    key.port = listed;
    postern_rule rule{};
    if (::bpf_map_lookup_elem(rules_map, &key, &rule) == 0) return rule.route != POSTERN_ROUTE_NONE;
    if (errno != ENOENT) check(-1, "read the kernel's tables");
  }
  return false;
}

}  // namespace postern
