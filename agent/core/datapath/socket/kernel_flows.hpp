// Reads what the kernel has counted of each sandbox's flows.
#pragma once

#include <map>
#include <vector>

#include "bpf/layout.h"
#include "common/worker/flow_event.hpp"

namespace postern {

// One with no protocol stands for all of its kind that found no room.
struct KernelFlow {
  postern_flow_key key;
  postern_flow value;

  // With its views into this, and all the bytes so far.
  FlowEvent event() const;
};

using KernelFlows = std::map<std::uint64_t, std::vector<KernelFlow>>;

// The entries of the map `flows`, by sandbox: those of one, or with 0 of all.
KernelFlows read_flows(int flows_map, std::uint64_t sandbox = 0);
void add_folded_flows(int counters_map, std::uint64_t sandbox, std::vector<KernelFlow>& flows);
bool has_direct_flows(int counters_map, std::uint64_t sandbox);
void delete_flows(int flows_map, int counters_map, std::uint64_t sandbox);

std::chrono::system_clock::time_point wall_time(std::uint64_t boot_ns);
// "tcp", "udp", or nothing.
std::string_view transport_name(std::uint8_t protocol);

}  // namespace postern
