// The flows of a node's present sandboxes, read from its pinned maps and its state, with no agent.
#pragma once

#include "agent/manager/lifecycle/settings.hpp"
#include "evidence/audit_record.hpp"

namespace postern {

// Each record sums up one destination and verdict. False if the node has no maps. Throws Error.
bool read_live_flows(const NodeSettings& node, const RecordSink& sink);

}  // namespace postern
