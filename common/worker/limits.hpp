// What one sandbox may use of its worker.
#pragma once

#include <cstdint>

namespace postern {

struct Limits {
  std::uint32_t connections = 4096;      // open at once, from the sandbox
  std::uint32_t streams = 2048;          // inspected requests in flight
  std::uint32_t header_bytes = 65536;    // of one message's head
  std::uint32_t handshake_seconds = 30;  // for a TLS handshake, or a request head once it has begun
  std::uint32_t names = 8192;            // different wildcard names, over the sandbox's life
  std::uint32_t events = 100;            // denials recorded each second, after a burst of ten times that
  std::uint32_t memory_mib = 512;

  bool operator==(const Limits&) const = default;
};

// The most that Limits::names can be: the state file has room for this many, and for exact names besides.
constexpr std::uint32_t kMaxNames = 32768;

}  // namespace postern
