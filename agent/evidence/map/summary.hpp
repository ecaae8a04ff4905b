// What every form of a map says in words: its totals, and what it leaves out.
#pragma once

#include "agent/evidence/map/flow_map.hpp"

namespace postern::map {

struct Notice {
  bool is_warning = false;  // the log itself is incomplete
  std::string text;
};

std::vector<Notice> notices_of(const FlowMap& map);
// The time span, the source and the totals, a line each.
std::vector<std::string> headlines_of(const FlowMap& map);
// What to change; empty for a reason that this version does not know.
std::string_view hint_for(std::string_view reason);

}  // namespace postern::map
