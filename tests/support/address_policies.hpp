// Draws policies whose ranges nest and overlap, and the addresses at which they are likeliest to go wrong.
#pragma once

#include <fmt/format.h>
#include <rapidcheck.h>

#include <algorithm>
#include <string>
#include <vector>

#include "common/policy/address_guard.hpp"
#include "common/policy/requests/matcher.hpp"

namespace postern::test {

struct AddressPolicy {
  std::string spec;
  std::vector<Endpoint> targets;  // all within the ranges that were given
};

inline int draw_below(int limit) {
  return *rc::gen::resize(100, rc::gen::inRange(0, limit));
}

inline AddressPolicy draw_address_policy(const std::vector<Cidr>& within) {
  constexpr int kPorts = 3;
  std::vector<Address> anchors;
  for (int count = 0; count < 6; ++count) {
    const Cidr& range = within[draw_below(within.size())];
    Address& address = anchors.emplace_back(range.base);
    // Few bits differ, so that the ranges drawn around them meet.
    for (int flips = draw_below(3); flips > 0 && range.bits < 128; --flips) {
      const int bit = range.bits + draw_below(128 - range.bits);
      address.bytes[bit / 8] ^= 0x80 >> (bit % 8);
    }
  }
  const auto ranges = [&] {
    std::string list;
    for (int count = 1 + draw_below(2); count > 0; --count) {
      Cidr range = Cidr::of(anchors[draw_below(anchors.size())]);
      range.bits -= draw_below(range.base.is_v4() ? 33 : 129);
      for (int bit = range.bits; bit < 128; ++bit) range.base.bytes[bit / 8] &= ~(0x80 >> (bit % 8));
      // No policy may name multicast, but one may name what is around it.
      if (reach_of(range) == Reach::never)
        range = Cidr::parse(range.base.is_v4() ? "0.0.0.0/0" : "::/0").value();
      list += fmt::format("\"{}\",", range.text());
    }
    return list;
  };
  const auto port = [] { return 1 + draw_below(kPorts); };

  AddressPolicy drawn{"egress: ["};
  for (int rule = draw_below(8); rule > 0; --rule) {
    const int kind = draw_below(3);
    drawn.spec += kind == 0 ? fmt::format("{{hosts: [h{}.test], allowAddresses: [{}], ports: [{}]}},", rule,
                                          ranges(), port())
                            : fmt::format("{{cidrs: [{}], ports: [{}], protocol: {}}},", ranges(), port(),
                                          kind == 1 ? "tcp" : "udp");
  }
  drawn.spec += "], deny: [";
  for (int rule = draw_below(3); rule > 0; --rule) {
    drawn.spec += fmt::format("{{cidrs: [{}]{}}},", ranges(),
                              draw_below(2) == 0 ? "" : fmt::format(", ports: [{}]", port()));
  }
  drawn.spec += "]";
  for (const Address& address : anchors) {
    for (std::uint16_t number = 1; number <= kPorts + 1; ++number) drawn.targets.push_back({address, number});
  }
  return drawn;
}

// What the kernel should let the worker dial.
inline bool any_rule_may_dial(const Matcher& matcher, const Endpoint& target) {
  return std::ranges::any_of(matcher.policy().egress, [&](const EgressRule& rule) {
    return !rule.hosts.empty() && std::ranges::count(rule.ports, target.port) > 0 &&
           matcher.judge_resolved(rule, Cidr::of(target.address), target.port).allowed();
  });
}

}  // namespace postern::test
