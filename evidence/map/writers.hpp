// The forms that a grouped map is written in.
#pragma once

#include "evidence/map/flow_map.hpp"

namespace postern::map {

std::string to_html(const FlowMap& map);
std::string to_svg(const FlowMap& map);
std::string to_dot(const FlowMap& map);
// It holds no "<", so that a page can embed it.
std::string to_json(const FlowMap& map);

}  // namespace postern::map
