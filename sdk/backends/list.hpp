// The backends that a user can choose from.
//
// A backend is a folder here. Its descriptor.hpp goes into the library, through list.cpp. Its other files
// make a Holder, which the main() of the descriptor's program passes to run_holder().
#pragma once

#include "sdk/driver/backend.hpp"

namespace postern::harness {

// The first is the default.
std::span<const Backend* const> all_backends();

}  // namespace postern::harness
