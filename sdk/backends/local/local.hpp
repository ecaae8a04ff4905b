// Holds `postern run`'s sandbox for several commands.
#pragma once

#include "sdk/holder/holder.hpp"

namespace postern::harness {

extern const Holder kLocalHolder;

}  // namespace postern::harness
