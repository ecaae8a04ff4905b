#include "agent/evidence/map/sandbox_edges.hpp"

#include <algorithm>
#include <tuple>

#include "agent/evidence/map/names.hpp"

namespace postern::map {
namespace {

constexpr std::size_t kLongestPeer = 260;
constexpr std::uint64_t kLargeUpload = 64 << 10U;

// Samples for each edge, as a sandbox's share runs out. At the last step, only those already kept stay.
struct Depth {
  std::size_t denied, allowed;
};
constexpr std::array<Depth, 7> kDepths{{{8, 5}, {8, 3}, {4, 2}, {3, 1}, {1, 1}, {1, 0}, {0, 0}}};

Outcome outcome_of_lane(std::size_t lane) {
  return static_cast<Outcome>(lane / 2);
}

std::string_view host_of(const AuditRecord& record) {
  return record.inbound || record.host.empty() ? record.address : record.host;
}

std::string label_of(const AuditRecord& record) {
  std::string label = record.inbound && !record.address.empty()
                          ? shown(record.address, 64) + " to port " + std::to_string(record.port)
                          : shown(record.destination(), kLongestPeer);
  if (record.protocol == "udp") label += "/udp";
  return label;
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
    return std::tuple(!traffic.credentials.counts.empty(), traffic.volume.bytes_out, traffic.volume.count);
  });
  for (std::size_t at = keep; at < order.size(); ++at)
    taken.push_back(std::move(edges.extract(order[at]).mapped()));
  return taken;
}

}  // namespace

Traffic& SandboxEdges::Lane::place_for(const AuditRecord& record, const Share& share) {
  std::string label = label_of(record);
  if (const auto known = named.find(label); known != named.end()) return known->second.traffic;
  std::string host = shown(host_of(record), kLongestPeer);
  std::string family = host.empty() ? label : family_of(host);
  const bool notable = !record.credentials.empty() || record.bytes_out >= kLargeUpload;
  if (named.size() >= share.names + (notable ? share.names / 4 : 0)) return fold_for(family, share);
  const bool partial = rest || families.contains(family);
  return named.emplace(std::move(label), Named{std::move(host), std::move(family), partial})
      .first->second.traffic;
}

Traffic& SandboxEdges::Lane::fold_for(const std::string& family, const Share& share) {
  if (families.size() < share.names / 4 || families.contains(family)) return families[family];
  return rest ? *rest : rest.emplace();
}

void SandboxEdges::Lane::shrink_to(const Share& share, std::size_t most_samples) {
  for (Traffic& traffic : take_lightest(families, share.names / 4, std::identity{})) {
    (rest ? *rest : rest.emplace()).absorb(std::move(traffic), most_samples);
  }
  for (Named& edge : take_lightest(named, share.names + share.names / 4, &Named::traffic)) {
    fold_for(edge.family, share).absorb(std::move(edge.traffic), most_samples);
  }
}

void SandboxEdges::add(const AuditRecord& record, Outcome outcome, const Share& share) {
  Lane& lane = lanes_[static_cast<std::size_t>(outcome) * 2 + (record.inbound ? 1 : 0)];
  Traffic& traffic = lane.place_for(record, share);
  traffic.add(record);
  sample_bytes_ += static_cast<std::size_t>(traffic.offer(record, most_samples(outcome)));
  if (sample_bytes_ > share.sample_bytes) thin_samples(share);
}

void SandboxEdges::shrink_to(const Share& share) {
  for (std::size_t lane = 0; lane < lanes_.size(); ++lane) {
    lanes_[lane].shrink_to(share, most_samples(outcome_of_lane(lane)));
  }
  sample_bytes_ = 0;
  each_traffic([&](Outcome, Traffic& traffic) { sample_bytes_ += traffic.samples_weight(); });
  thin_samples(share);
}

std::size_t SandboxEdges::size() const {
  std::size_t edges = 0;
  for (const Lane& lane : lanes_) edges += lane.named.size() + lane.families.size() + (lane.rest ? 1 : 0);
  return edges;
}

std::size_t SandboxEdges::most_samples(Outcome outcome) const {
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

void SandboxEdges::thin_samples(const Share& share) {
  while (sample_bytes_ > share.sample_bytes) {
    thrift_ = std::min(thrift_ + 1, kDepths.size() - 1);
    const bool last_step = thrift_ == kDepths.size() - 1;
    each_traffic([&](Outcome outcome, Traffic& traffic) {
      if (last_step && sample_bytes_ <= share.sample_bytes) return;
      std::vector<Sample>& samples = traffic.samples;
      if (samples.size() <= most_samples(outcome)) return;
      std::ranges::sort(samples, std::greater{}, [](const Sample& kept) { return kept.volume.bytes_out; });
      sample_bytes_ -= traffic.samples_weight();
      samples.resize(most_samples(outcome));
      samples.shrink_to_fit();
      sample_bytes_ += traffic.samples_weight();
    });
  }
}

void SandboxEdges::drain(const std::function<void(Peer, Edge)>& receive) {
  for (std::size_t at = 0; at < lanes_.size(); ++at) {
    Lane lane = std::exchange(lanes_[at], {});
    const bool inbound = at % 2 == 1;
    const auto give = [&](Peer peer, Traffic& traffic, bool partial) {
      peer.inbound = inbound;
      std::ranges::sort(traffic.samples, {}, &Sample::time);
      traffic.span = {shown(traffic.span.first, 32), shown(traffic.span.last, 32)};
      receive(std::move(peer),
              {.outcome = outcome_of_lane(at), .partial = partial, .traffic = std::move(traffic)});
    };
    for (auto& [label, edge] : lane.named) give({label, edge.host, edge.family}, edge.traffic, edge.partial);
    for (auto& [family, traffic] : lane.families) {
      give({.label = "(folded) " + family, .family = family, .fold = Fold::family}, traffic, false);
    }
    const std::string rest = inbound ? "(folded) all other callers" : "(folded) all other destinations";
    if (lane.rest) give({.label = rest, .family = rest, .fold = Fold::all}, *lane.rest, false);
  }
  sample_bytes_ = 0;
}

}  // namespace postern::map
