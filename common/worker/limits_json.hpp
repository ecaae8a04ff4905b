// The JSON form of a worker's limits.
#pragma once

#include "common/json_codec.hpp"
#include "common/worker/limits.hpp"

namespace postern {

void json_fields(Limits& limits, auto& visit) {
  using enum Presence;
  auto& [connections, streams, header_bytes, handshake_seconds, names, events, memory_mib] = limits;
  visit("connections", connections, required), visit("streams", streams, required);
  visit("headerBytes", header_bytes, required), visit("handshakeSeconds", handshake_seconds, required);
  visit("names", names, required), visit("events", events, required),
      visit("memoryMiB", memory_mib, required);
}

}  // namespace postern
