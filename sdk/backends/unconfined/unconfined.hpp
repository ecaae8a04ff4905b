// Holds a folder in which commands run with the caller's own rights and variables.
#pragma once

#include "sdk/holder/holder.hpp"

namespace postern::harness {

extern const Holder kUnconfinedHolder;

}  // namespace postern::harness
