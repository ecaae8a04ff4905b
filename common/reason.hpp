// Why a flow was allowed or refused: the C++ face of bpf/reasons.h.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "bpf/reasons.h"

namespace postern {

enum class Reason : std::uint8_t {
#define POSTERN_ENUMERATOR(number, name, hint) name = (number),
  POSTERN_REASONS(POSTERN_ENUMERATOR)
#undef POSTERN_ENUMERATOR
};

// Both take any value, since a worker or an older kernel program may have written it.
std::string reason_name(Reason reason);  // "host-not-allowed", or "unknown"
std::string_view reason_hint(Reason reason);

}  // namespace postern
