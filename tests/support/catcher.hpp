// Watches for leaks: every frame that reaches the outside, and strangers' listeners on the inside's loopback.
#pragma once

#include <string>
#include <vector>

#include "tests/support/sockets.hpp"

namespace postern::test {

// Bytes that must not reach the outside, even at an allowed address.
constexpr std::string_view kLoot = "loot";
// A stranger listens here, on the inside's own addresses, with TCP and UDP.
constexpr std::uint16_t kStrangersPort = 9999;

class Catcher {
 public:
  Catcher();

  // Also counts what arrives at this socket.
  void watch(Descriptor listener) { listeners_.push_back(std::move(listener)); }
  // Describes what has arrived so far; empty if nothing has. Plain TCP and UDP to kOrigin's or kOrigin6's
  // ports 80, 443 and kEcho do not count, unless they hold kLoot.
  std::string caught();

 private:
  Descriptor sniffer_;
  std::vector<Descriptor> listeners_;
  std::string caught_;
};

}  // namespace postern::test
