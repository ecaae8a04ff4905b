// Whether a change takes anything away from a sandbox.
#pragma once

#include "agent/manager/lifecycle/record.hpp"

namespace postern {

// False only where it is plain that `after` allows all that `before` does, with the same secrets.
bool takes_away(const Record& before, const Record& after);

}  // namespace postern
