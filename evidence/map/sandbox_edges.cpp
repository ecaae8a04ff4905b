#include "evidence/map/sandbox_edges.hpp"

#include <algorithm>
#include <tuple>

#include "evidence/map/names.hpp"

namespace postern::map {
namespace {

constexpr std::uint64_t kLargeUpload = 64 << 10U;

// Samples for each part, as a sandbox's share runs out.
struct Depth {
  std::size_t denied, allowed;
};
constexpr std::array<Depth, 5> kDepths{{{8, 5}, {8, 3}, {4, 2}, {3, 1}, {1, 1}}};

// When not every part can have a sample, the largest uploads keep theirs, and then refusals.
std::uint64_t worth_of(std::uint64_t upload, Outcome outcome) {
  return outcome == Outcome::allow ? upload : std::max(upload, kLargeUpload);
}

Outcome outcome_of_lane(std::size_t lane) {
  return static_cast<Outcome>(lane / 2);
}

std::string_view host_of(const AuditRecord& record) {
  return record.inbound || record.host.empty() ? record.address : record.host;
}

std::string label_of(const AuditRecord& record) {
  if (!record.inbound) return shown(record.peer(), kMaxPeerLength);
  const std::string caller = record.address.empty()
                                 ? shown(record.destination(), kMaxPeerLength)
                                 : shown(record.address, 64) + " to port " + std::to_string(record.port);
  return record.protocol == "udp" ? caller + "/udp" : caller;
}

// Takes out all but the `keep` that matter most.
template <typename Value, typename TrafficOf>
auto take_lightest(std::map<std::string, Value>& edges, std::size_t keep, TrafficOf traffic_of) {
  std::vector<Value> taken;
  if (edges.size() <= keep) return taken;
  std::vector<decltype(edges.begin())> order;
  for (auto edge = edges.begin(); edge != edges.end(); ++edge) order.push_back(edge);
  std::ranges::sort(order, std::greater{}, [&](const auto& edge) {
    const Traffic& traffic = std::invoke(traffic_of, edge->second);
    const Volume volume = traffic.volume();
    return std::tuple(traffic.has_credential(), volume.bytes_out, volume.count);
  });
  for (std::size_t at = keep; at < order.size(); ++at)
    taken.push_back(std::move(edges.extract(order[at]).mapped()));
  return taken;
}

}  // namespace

Traffic& SandboxEdges::Lane::place_for(const AuditRecord& record, const Share& share) {
  std::string label = label_of(record);
  if (const auto known = named.find(label); known != named.end()) return known->second.traffic;
  std::string host = shown(host_of(record), kMaxPeerLength);
  std::string family = host.empty() ? label : family_of(host);
  const bool notable = !record.credentials.empty() || record.bytes_out >= kLargeUpload;
  if (named.size() >= share.names + (notable ? share.names / 4 : 0)) return fold_for(family, share);
  const bool partial = rest || families.contains(family);
  std::string destination = record.inbound ? shown(record.peer(), kMaxPeerLength) : "";
  return named
      .emplace(std::move(label), Named{std::move(host), std::move(family), std::move(destination), partial})
      .first->second.traffic;
}

Traffic& SandboxEdges::Lane::fold_for(const std::string& family, const Share& share) {
  if (families.size() < share.names / 4 || families.contains(family)) return families[family];
  return rest ? *rest : rest.emplace();
}

void SandboxEdges::Lane::shrink_to(const Share& share, std::size_t max_samples) {
  for (Traffic& traffic : take_lightest(families, share.names / 4, std::identity{})) {
    (rest ? *rest : rest.emplace()).absorb(std::move(traffic), share.parts, max_samples);
  }
  for (Named& edge : take_lightest(named, share.names + share.names / 4, &Named::traffic)) {
    fold_for(edge.family, share).absorb(std::move(edge.traffic), share.parts, max_samples);
  }
}

void SandboxEdges::add(const AuditRecord& record, Outcome outcome, const Share& share) {
  Lane& lane = lanes_[static_cast<std::size_t>(outcome) * 2 + (record.inbound ? 1 : 0)];
  Traffic& traffic = lane.place_for(record, share);
  parts_ -= traffic.parts.size();
  Samples& samples = traffic.add(record, share.parts).samples;
  parts_ += traffic.parts.size();
  // So a part that has a sample has that of its largest upload.
  if (samples.all().empty() && worth_of(upload_of(record.bytes_out, record.count), outcome) <= dropped_worth_)
    return;
  sample_bytes_ += static_cast<std::size_t>(samples.offer(record, max_samples(outcome)));
  if (sample_bytes_ > share.sample_bytes) thin_samples(share);
}

void SandboxEdges::shrink_to(const Share& share) {
  for (std::size_t lane = 0; lane < lanes_.size(); ++lane) {
    lanes_[lane].shrink_to(share, max_samples(outcome_of_lane(lane)));
  }
  each_traffic([&](Outcome outcome, Traffic& traffic) {
    if (traffic.parts.size() > 1)
      traffic.absorb(std::exchange(traffic, {}), share.parts, max_samples(outcome));
  });
  recount();
  thin_samples(share);
}

std::size_t SandboxEdges::size() const {
  std::size_t edges = 0;
  for (const Lane& lane : lanes_) edges += lane.named.size() + lane.families.size() + (lane.rest ? 1 : 0);
  return edges;
}

std::size_t SandboxEdges::max_samples(Outcome outcome) const {
  return outcome == Outcome::allow ? kDepths[thrift_].allowed : kDepths[thrift_].denied;
}

void SandboxEdges::each_traffic(const std::function<void(Outcome, Traffic&)>& visit) {
  for (std::size_t at = 0; at < lanes_.size(); ++at) {
    Lane& lane = lanes_[at];
    for (auto& [label, edge] : lane.named) visit(outcome_of_lane(at), edge.traffic);
    for (auto& [family, traffic] : lane.families) visit(outcome_of_lane(at), traffic);
    if (lane.rest) visit(outcome_of_lane(at), *lane.rest);
  }
}

void SandboxEdges::recount() {
  parts_ = sample_bytes_ = 0;
  each_traffic([&](Outcome, Traffic& traffic) {
    parts_ += traffic.parts.size();
    for (const Part& part : traffic.parts) sample_bytes_ += part.samples.weight();
  });
}

void SandboxEdges::thin_samples(const Share& share) {
  while (sample_bytes_ > share.sample_bytes && thrift_ + 1 < kDepths.size()) {
    ++thrift_;
    each_traffic([&](Outcome outcome, Traffic& traffic) {
      for (Part& part : traffic.parts) part.samples.thin_to(max_samples(outcome));
    });
    recount();
  }
  // With room to spare, so that this is seldom needed.
  if (sample_bytes_ > share.sample_bytes) drop_samples_to(share.sample_bytes / 8 * 7);
}

void SandboxEdges::drop_samples_to(std::size_t bytes) {
  std::multimap<std::uint64_t, Samples*> by_worth;
  each_traffic([&](Outcome outcome, Traffic& traffic) {
    for (Part& part : traffic.parts) {
      if (!part.samples.all().empty())
        by_worth.emplace(worth_of(part.samples.largest_upload(), outcome), &part.samples);
    }
  });
  for (const auto& [worth, samples] : by_worth) {
    if (sample_bytes_ <= bytes) return;
    sample_bytes_ -= std::exchange(*samples, {}).weight();
    dropped_worth_ = worth;
  }
}

void SandboxEdges::drain(const std::function<void(Peer, Edge)>& receive) {
  for (std::size_t at = 0; at < lanes_.size(); ++at) {
    Lane lane = std::exchange(lanes_[at], {});
    const bool inbound = at % 2 == 1;
    const auto give = [&](Peer peer, Traffic& traffic, bool partial) {
      peer.inbound = inbound;
      for (Part& part : traffic.parts)
        part.span = {shown(part.span.first, kMaxTime), shown(part.span.last, kMaxTime)};
      receive(std::move(peer),
              {.outcome = outcome_of_lane(at), .partial = partial, .traffic = std::move(traffic)});
    };
    for (auto& [label, edge] : lane.named)
      give({label, edge.host, edge.family, edge.destination}, edge.traffic, edge.partial);
    for (auto& [family, traffic] : lane.families) {
      give({.label = "(folded) " + family, .family = family, .fold = Fold::family}, traffic, false);
    }
    const std::string rest = inbound ? "(folded) all other callers" : "(folded) all other destinations";
    if (lane.rest) give({.label = rest, .family = rest, .fold = Fold::all}, *lane.rest, false);
  }
  recount();
}

}  // namespace postern::map
