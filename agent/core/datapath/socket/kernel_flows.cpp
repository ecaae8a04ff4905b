#include "agent/core/datapath/socket/kernel_flows.hpp"

#include <bpf/bpf.h>
#include <netinet/in.h>

#include <algorithm>
#include <cstring>

#include "common/error.hpp"
#include "common/reason.hpp"

namespace postern {

KernelFlows read_flows(int flows_map, std::uint64_t sandbox) {
  constexpr std::uint32_t kFlowsAtOnce = 256;
  std::vector<postern_flow_key> keys(kFlowsAtOnce);
  std::vector<postern_flow> values(kFlowsAtOnce);
  KernelFlows flows;
  std::uint32_t bucket = 0;
  for (bool first = true, more = true; more; first = false) {
    std::uint32_t count = kFlowsAtOnce;
    more = ::bpf_map_lookup_batch(flows_map, first ? nullptr : &bucket, &bucket, keys.data(), values.data(),
                                  &count, nullptr) == 0;
    if (!more && errno != ENOENT) check(-1, "read the kernel's flows");
    for (std::uint32_t at = 0; at < count; ++at) {
      if (sandbox == 0 || keys[at].sandbox == sandbox)
        flows[keys[at].sandbox].push_back({keys[at], values[at]});
    }
  }
  return flows;
}

void add_folded_flows(int counters_map, std::uint64_t sandbox, std::vector<KernelFlow>& flows) {
  postern_counters counted{};
  ::bpf_map_lookup_elem(counters_map, &sandbox, &counted);
  const auto add = [&](postern_flow_kind kind, postern_route route, Reason reason) {
    const postern_traffic& traffic = counted.flows[kind].folded;
    if (traffic.last_ns == 0) return;
    flows.push_back(
        {{.sandbox = sandbox, .route = static_cast<__u8>(route), .reason = static_cast<__u8>(reason)},
         {.traffic = traffic, .first_ns = traffic.last_ns}});
  };
  add(POSTERN_FLOW_REFUSED, POSTERN_ROUTE_NONE, Reason::none);
  add(POSTERN_FLOW_DIRECT, POSTERN_ROUTE_DIRECT, Reason::allowed);
  add(POSTERN_FLOW_STEERED, POSTERN_ROUTE_STEERED, Reason::allowed);
}

bool has_direct_flows(int counters_map, std::uint64_t sandbox) {
  postern_counters counted{};
  ::bpf_map_lookup_elem(counters_map, &sandbox, &counted);
  const postern_flow_room& room = counted.flows[POSTERN_FLOW_DIRECT];
  return room.used != 0 || room.folded.last_ns != 0;
}

void delete_flows(int flows_map, int counters_map, std::uint64_t sandbox) {
  postern_counters counted{};
  ::bpf_map_lookup_elem(counters_map, &sandbox, &counted);
  if (std::ranges::all_of(counted.flows, [](const postern_flow_room& room) { return room.used == 0; }))
    return;
  KernelFlows flows = read_flows(flows_map, sandbox);
  for (const KernelFlow& flow : flows[sandbox]) ::bpf_map_delete_elem(flows_map, &flow.key);
}

}  // namespace postern
