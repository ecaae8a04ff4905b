// Which addresses are globally reachable, and which ranges postern hands out itself.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "common/address.hpp"

namespace postern {

enum class Reach : std::uint8_t {
  global,
  local,     // private, loopback, reserved: the rule or the node must cover it
  metadata,  // link-local, and clouds' metadata services: both must
  never,     // multicast, broadcast, unspecified
};

// The class of the narrowest special range that holds all of `range`.
Reach reach_of(const Cidr& range);
// Every range at whose edge reach_of() can change.
std::span<const Cidr> special_ranges();

// The fewest ranges that make these local: those that hold a global address, with neighbours joined, and
// IPv4 in its NAT64 form too.
std::vector<Cidr> as_local_ranges(std::span<const Cidr> ranges);

// The addresses that a worker's resolver gives to allowed names.
struct SyntheticRanges {
  Cidr v4 = Cidr::parse("198.18.0.0/15").value_or(Cidr{});
  Cidr v6 = Cidr::parse("fd70:6f73:7465:726e::/96").value_or(Cidr{});
  bool operator==(const SyntheticRanges&) const = default;
};

}  // namespace postern
