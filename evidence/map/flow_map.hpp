// A finished map: sandboxes, their peers, the edges between them, and the groups that they are drawn in.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "evidence/map/traffic.hpp"

namespace postern::map {

// All text here has been through shown(), so it is printable ASCII of a bounded length.
struct SandboxNode {
  std::string label, name, namespace_name, policy, node, boot_id, run_id;
  std::uint64_t id = 0;
  bool folded = false;  // stands for the sandboxes that came after the limit
};

// How much of a peer's name was kept.
enum class Fold : std::uint8_t { none, family, all };

// A destination, or the caller of an inbound flow.
struct Peer {
  std::string label, host, family;
  std::string destination;  // as `postern flows` prints it, if that is not the label
  bool inbound = false;
  Fold fold = Fold::none;
};

struct Edge {
  std::size_t sandbox = 0, peer = 0;
  Outcome outcome = Outcome::allow;
  bool partial = false;  // it began after folding did, so a folded edge may hold earlier flows of it
  Traffic traffic;
};

struct Group {
  std::string label;
  std::vector<std::size_t> members;
  bool rest = false;  // holds those that got no row of their own
};

struct Denial {
  std::size_t peer = 0;
  Outcome outcome = Outcome::deny;
  std::string reason;
  std::uint64_t count = 0;
  std::vector<std::size_t> sandboxes;
};

struct Totals {
  std::uint64_t records = 0, lookups = 0, unknown_verdicts = 0;
  std::uint64_t events_dropped = 0, events_damaged = 0, records_lost = 0;
  std::array<Volume, 3> by_outcome;
  Volume failed;  // of those allowed
  Span span;

  const Volume& of(Outcome outcome) const { return by_outcome[static_cast<std::size_t>(outcome)]; }
  Volume all() const {
    Volume sum;
    for (const Volume& volume : by_outcome) sum.add(volume);
    return sum;
  }
};

// A flag that chose the records, such as {"--from", "node.log"}. Its value is one word of a shell.
using Choice = std::pair<std::string, std::string>;

struct FlowMap {
  std::vector<SandboxNode> sandboxes;
  std::vector<Peer> peers;
  std::vector<Edge> edges;
  Totals totals;
  std::vector<Choice> choices;

  std::vector<Group> sandbox_groups, peer_groups;
  std::vector<Denial> top_denials;
  std::size_t other_denials = 0;
};

}  // namespace postern::map
