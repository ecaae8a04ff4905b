// `postern demo`: the main job, shown against a local origin with no internet.
#pragma once

namespace postern {

// Returns 1 if any step did not go as it says.
int run_demo();

}  // namespace postern
