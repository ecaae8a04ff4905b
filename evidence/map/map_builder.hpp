// Sums a stream of records into a map, in bounded memory.
#pragma once

#include <deque>
#include <unordered_map>

#include "evidence/map/sandbox_edges.hpp"

namespace postern::map {

struct MapLimits {
  std::size_t sandboxes = 5'000;
  std::size_t edges = 40'000;
  std::size_t parts = 60'000;
  std::size_t sample_bytes = std::size_t{6} << 20U;
};

// Every sandbox has the same share. When the map is full the share shrinks, which takes only from those that
// use the most: so no sandbox can crowd out another.
class MapBuilder {
 public:
  explicit MapBuilder(const MapLimits& limits = {}) : limits_(limits) {}

  void add(const AuditRecord& record);
  // For a record that is not added, and may yet say that some are missing.
  void note_loss(const AuditRecord& record);
  // The map has no groups yet.
  FlowMap finish() &&;

 private:
  struct Entry {
    SandboxNode node;
    std::string policy_time;
    SandboxEdges edges;
  };

  Entry& entry_for(const AuditRecord& record);
  Entry& folded_entry_for(const AuditRecord& record);
  bool lower_share();
  void make_room();

  MapLimits limits_;
  Share share_;
  Totals totals_;
  std::deque<Entry> entries_;
  std::unordered_map<std::string, Entry*> by_key_, folded_by_namespace_;
  std::size_t edges_ = 0, parts_ = 0, sample_bytes_ = 0;
};

}  // namespace postern::map
