// Works out, from a sandbox's record and its node's settings, what is to be minted for it.
#pragma once

#include <vector>

#include "agent/manager/leases/order.hpp"
#include "agent/manager/lifecycle/record.hpp"

namespace postern {

// An order that cannot be filled says why, so that one bad credential does not hide the others.
std::vector<Order> orders_for(const Record& record, const NodeSettings& node);

}  // namespace postern
