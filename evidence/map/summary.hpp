// What every form of a map says in words: its totals, and what it leaves out.
#pragma once

#include "evidence/map/flow_map.hpp"

namespace postern::map {

struct Notice {
  bool is_warning = false;  // the log itself is incomplete
  std::string text;
};

std::vector<Notice> notices_of(const FlowMap& map);
// The time span, the source and the totals, a line each.
std::vector<std::string> headlines_of(const FlowMap& map);

}  // namespace postern::map
