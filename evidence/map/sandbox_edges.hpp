// One sandbox's edges, held within its share of the map. What does not fit is folded, and still counted.
#pragma once

#include <array>
#include <map>
#include <optional>

#include "evidence/map/flow_map.hpp"

namespace postern::map {

struct Share {
  // Peers kept by name, for each verdict and direction. A quarter as many again are kept for credentials and
  // large uploads, and as many families.
  std::size_t names = 200;
  std::size_t sample_bytes = std::size_t{256} << 10U;
  PartLimits parts;
};

class SandboxEdges {
 public:
  void add(const AuditRecord& record, Outcome outcome, const Share& share);
  void shrink_to(const Share& share);

  std::size_t size() const;
  std::size_t parts() const { return parts_; }
  std::size_t sample_bytes() const { return sample_bytes_; }
  // Gives up each edge. Its `sandbox` and `peer` are for the receiver to set.
  void drain(const std::function<void(Peer, Edge)>& receive);

 private:
  struct Named {
    std::string host, family, destination;
    bool partial = false;
    Traffic traffic;
  };

  // Each verdict and direction has its own, so that a flood of denials hides nothing that got through.
  struct Lane {
    std::map<std::string, Named> named;
    std::map<std::string, Traffic> families;
    std::optional<Traffic> rest;

    Traffic& place_for(const AuditRecord& record, const Share& share);
    Traffic& fold_for(const std::string& family, const Share& share);
    void shrink_to(const Share& share, std::size_t max_samples);
  };

  std::size_t max_samples(Outcome outcome) const;
  void each_traffic(const std::function<void(Outcome, Traffic&)>& visit);
  void recount();
  void thin_samples(const Share& share);
  void drop_samples_to(std::size_t bytes);

  std::array<Lane, 6> lanes_;
  std::size_t parts_ = 0, sample_bytes_ = 0;
  std::size_t thrift_ = 0;                      // how often the samples have been thinned
  std::optional<std::uint64_t> dropped_worth_;  // of the last part that lost its only sample
};

}  // namespace postern::map
