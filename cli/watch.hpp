// `postern watch`: prints records as they are written.
#pragma once

#include "cli/record_flags.hpp"

namespace postern {

// It returns only when a pipe that it follows ends.
int watch_records(const RecordFlags& flags, bool json, bool colour);

}  // namespace postern
