// The backend for L1, which has no sandbox.
#pragma once

#include "sdk/driver/backend.hpp"

namespace postern::harness {

inline constexpr Backend kUnconfinedBackend{.name = "unconfined", .program = "postern"};

}  // namespace postern::harness
