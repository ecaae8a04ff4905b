// The backend for L1, which has no sandbox.
#pragma once

#include <cstdint>

#include "sdk/driver/backend.hpp"

namespace postern::harness {

// It has none where it takes another backend's place.
struct UnconfinedOptions {
  std::string parent;  // of its folder; by default, $TMPDIR
  bool drops_root = false;
  std::uint32_t user = 0;  // whom the holder then becomes, before all else
};

void json_fields(UnconfinedOptions& options, auto& visit) {
  visit("parent", options.parent), visit("dropsRoot", options.drops_root), visit("user", options.user);
}

inline constexpr Backend kUnconfinedBackend{.name = "unconfined", .program = "postern"};

}  // namespace postern::harness
