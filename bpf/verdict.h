// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// The decision on one destination, for both IP versions and every hook.
#pragma once

#include <linux/in.h>

#include "flows.h"
#include "report.h"

enum { DNS_PORT = 53 };

struct target {
  struct postern_address address;
  __u16 port;
  __u8 protocol;
};

struct verdict {
  const struct postern_rule* rule;  // the entry that decided, if one did
  __u8 route;
  __u8 reason;
};

static __always_inline struct postern_address from_v4(__be32 address) {
  return (struct postern_address){{0, 0, bpf_htonl(0xffff), address}};
}

static __always_inline bool is_v4(const struct postern_address* address) {
  return (address->words[0] | address->words[1] | (address->words[2] ^ bpf_htonl(0xffff))) == 0;
}

static __always_inline bool same_address(const struct postern_address* a, const struct postern_address* b) {
  return ((a->words[0] ^ b->words[0]) | (a->words[1] ^ b->words[1]) | (a->words[2] ^ b->words[2]) |
          (a->words[3] ^ b->words[3])) == 0;
}

static __always_inline struct postern_address loopback(bool v4) {
  return v4 ? from_v4(bpf_htonl(INADDR_LOOPBACK)) : (struct postern_address){{0, 0, 0, bpf_htonl(1)}};
}

static __always_inline bool is_loopback(const struct postern_address* address) {
  if (is_v4(address)) return bpf_ntohl(address->words[3]) >> 24 == 127;
  return (address->words[0] | address->words[1] | address->words[2] | (address->words[3] ^ bpf_htonl(1))) ==
         0;
}

static __always_inline bool is_unspecified(const struct postern_address* address) {
  return address->words[3] == 0 &&
         (is_v4(address) || (address->words[0] | address->words[1] | address->words[2]) == 0);
}

static __always_inline struct verdict denial(__u8 reason) {
  return (struct verdict){.route = POSTERN_ROUTE_NONE, .reason = reason};
}

static __always_inline struct verdict approval(__u8 route) {
  return (struct verdict){.route = route, .reason = reason_allowed};
}

static __noinline const struct postern_rule* find_rule(const struct postern_sandbox* sandbox, __u8 table,
                                                       const struct postern_address* address, __u16 port) {
  struct postern_rule_key key = {
      .prefix_bits = POSTERN_RULE_KEY_BITS + 128,
      .table = table,
      .is_v4 = is_v4(address),
      .port = port,
      .sandbox = sandbox->id,
      .generation = sandbox->generation,
      .address = *address,
  };
  const struct postern_rule* rule = bpf_map_lookup_elem(&rules, &key);
  if (rule) return rule;
  key.port = 0;
  return bpf_map_lookup_elem(&rules, &key);
}

// The agent has already applied deny, rule order and the address guard: the longest prefix is the answer.
static __always_inline struct verdict judge(const struct postern_sandbox* sandbox, __u8 table,
                                            const struct postern_address* address, __u16 port) {
  if (!sandbox->generation) return denial(reason_closed);
  const struct postern_rule* rule = find_rule(sandbox, table, address, port);
  if (rule) return (struct verdict){.rule = rule, .route = rule->route, .reason = rule->reason};
  return denial(table == POSTERN_TABLE_INBOUND ? reason_inbound_not_allowed : reason_address_not_allowed);
}

static __always_inline __u8 table_of(__u8 protocol) {
  return protocol == IPPROTO_TCP ? POSTERN_TABLE_TCP : POSTERN_TABLE_UDP;
}

static __always_inline struct postern_flow_key flow_key(const struct postern_sandbox* sandbox,
                                                        const struct target* target, __u8 route,
                                                        __u8 reason) {
  return (struct postern_flow_key){.sandbox = sandbox->id,
                                   .address = target->address,
                                   .port = target->port,
                                   .protocol = target->protocol,
                                   .route = route,
                                   .reason = reason};
}

static __noinline void report(const struct postern_sandbox* sandbox, __u8 action,
                              const struct verdict* verdict, const struct target* target,
                              const struct postern_socket* socket) {
  const __u8 route = action == POSTERN_ACTION_ACCEPT ? POSTERN_ROUTE_INBOUND : verdict->route;
  const struct postern_flow_key key = flow_key(sandbox, target, route, verdict->reason);
  count_flow(&key, verdict->rule, socket);
  struct postern_event* event = begin_event(sandbox, action, verdict->reason, socket);
  if (!event) return;
  event->address = target->address;
  event->port = target->port;
  event->protocol = target->protocol;
  if (verdict->rule) __builtin_memcpy(event->rule, verdict->rule->name, sizeof event->rule);
  bpf_ringbuf_submit(event, 0);
}
