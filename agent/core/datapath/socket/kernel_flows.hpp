// Reads what the kernel has counted of each sandbox's flows.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "bpf/layout.h"

namespace postern {

// One with no protocol stands for all of its kind that found no room.
struct KernelFlow {
  static constexpr bool kIsPlainBytes = true;

  postern_flow_key key;
  postern_flow value;
};

using KernelFlows = std::map<std::uint64_t, std::vector<KernelFlow>>;

// The entries of the map `flows`, by sandbox: those of one, or with 0 of all.
KernelFlows read_flows(int flows_map, std::uint64_t sandbox = 0);
void add_folded_flows(int counters_map, std::uint64_t sandbox, std::vector<KernelFlow>& flows);
bool has_direct_flows(int counters_map, std::uint64_t sandbox);
void delete_flows(int flows_map, int counters_map, std::uint64_t sandbox);

}  // namespace postern
