// Chooses the few dozen rows that a map is drawn in, and the denials that lead it.
#pragma once

#include "evidence/map/flow_map.hpp"

namespace postern::map {

enum class GroupBy : std::uint8_t { automatic, name, namespace_name, policy, node, none };

// Puts each sandbox and each peer in exactly one group.
void group(FlowMap& map, GroupBy by);
// For each member, the index of its group.
std::vector<std::size_t> group_of_each(const std::vector<Group>& groups, std::size_t members);

}  // namespace postern::map
