// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// Counts connections and bytes by destination. No verdict depends on it.
#pragma once

#include "maps.h"

static __always_inline struct postern_flow_room* room_for(const struct postern_flow_key* key) {
  struct postern_counters* counted = bpf_map_lookup_elem(&counters, &key->sandbox);
  if (!counted) return NULL;
  if (key->reason != reason_allowed) return &counted->flows[POSTERN_FLOW_REFUSED];
  if (key->route == POSTERN_ROUTE_STEERED) return &counted->flows[POSTERN_FLOW_STEERED];
  return &counted->flows[POSTERN_FLOW_DIRECT];
}

// On the stack, this would take the deepest chain of calls past the 512 bytes that 6.1 counts.
static const struct postern_flow no_flow = {};

// Two CPUs may both take the last place, which only lets an extra entry in.
static __always_inline void add_flow(const struct postern_flow_key* key) {
  struct postern_flow_room* room = room_for(key);
  if (!room || room->used >= POSTERN_MOST_FLOWS) return;
  if (bpf_map_update_elem(&flows, key, &no_flow, BPF_NOEXIST) == 0) __sync_fetch_and_add(&room->used, 1);
}

static __always_inline struct postern_flow* find_flow(const struct postern_flow_key* key) {
  struct postern_flow* flow = bpf_map_lookup_elem(&flows, key);
  if (flow) return flow;
  add_flow(key);
  flow = bpf_map_lookup_elem(&flows, key);
  if (flow) flow->first_ns = bpf_ktime_get_boot_ns();
  return flow;
}

static __always_inline struct postern_traffic* touch_traffic(const struct postern_flow_key* key,
                                                             struct postern_flow* flow) {
  struct postern_traffic* traffic = NULL;
  if (flow) {
    traffic = &flow->traffic;
  } else {
    struct postern_flow_room* room = room_for(key);
    if (!room) return NULL;
    traffic = &room->folded;
  }
  traffic->last_ns = bpf_ktime_get_boot_ns();
  return traffic;
}

static __noinline void count_flow(const struct postern_flow_key* key, const struct postern_rule* rule,
                                  const struct postern_socket* socket) {
  struct postern_flow* flow = find_flow(key);
  if (flow && rule) __builtin_memcpy(flow->rule, rule->name, sizeof flow->rule);
  if (flow && socket) {
    flow->pid = socket->pid;
    __builtin_memcpy(flow->comm, socket->comm, sizeof flow->comm);
  }
  struct postern_traffic* traffic = touch_traffic(key, flow);
  if (traffic) __sync_fetch_and_add(&traffic->count, 1);
}

static __always_inline void count_bytes(const struct postern_flow_key* key, bool inbound, __u32 bytes) {
  struct postern_traffic* traffic = touch_traffic(key, find_flow(key));
  if (traffic) __sync_fetch_and_add(inbound ? &traffic->bytes_in : &traffic->bytes_out, bytes);
}
