// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// Finds the socket at the other end of a loopback flow, and says whose it is.
#pragma once

#include "verdict.h"

enum owner { OWNER_NOBODY, OWNER_SANDBOX, OWNER_WORKER, OWNER_STRANGER };

// A flow as one of its sockets sees it.
struct ends {
  struct target remote;
  struct postern_address local_address;
  __u16 local_port;
};

// The socket that a packet from the local end would reach. The caller releases it.
static __always_inline struct bpf_sock* find_peer(void* ctx, const struct ends* ends) {
  struct bpf_sock_tuple tuple = {};
  const bool tcp = ends->remote.protocol == IPPROTO_TCP;
  if (is_v4(&ends->remote.address)) {
    tuple.ipv4.saddr = ends->local_address.words[3];
    tuple.ipv4.daddr = ends->remote.address.words[3];
    tuple.ipv4.sport = bpf_htons(ends->local_port);
    tuple.ipv4.dport = bpf_htons(ends->remote.port);
    return tcp ? bpf_sk_lookup_tcp(ctx, &tuple, sizeof tuple.ipv4, BPF_F_CURRENT_NETNS, 0)
               : bpf_sk_lookup_udp(ctx, &tuple, sizeof tuple.ipv4, BPF_F_CURRENT_NETNS, 0);
  }
  __builtin_memcpy(tuple.ipv6.saddr, &ends->local_address, sizeof tuple.ipv6.saddr);
  __builtin_memcpy(tuple.ipv6.daddr, &ends->remote.address, sizeof tuple.ipv6.daddr);
  tuple.ipv6.sport = bpf_htons(ends->local_port);
  tuple.ipv6.dport = bpf_htons(ends->remote.port);
  return tcp ? bpf_sk_lookup_tcp(ctx, &tuple, sizeof tuple.ipv6, BPF_F_CURRENT_NETNS, 0)
             : bpf_sk_lookup_udp(ctx, &tuple, sizeof tuple.ipv6, BPF_F_CURRENT_NETNS, 0);
}

// Ports prove nothing, since anyone can listen on one that a dead worker left: only the record counts.
static __noinline enum owner peer_owner(void* ctx, const struct postern_sandbox* sandbox,
                                        const struct ends* ends) {
  struct bpf_sock* peer = find_peer(ctx, ends);
  if (!peer) return OWNER_NOBODY;
  enum owner owner = OWNER_STRANGER;
  const struct postern_socket* record = bpf_sk_storage_get(&sockets, peer, 0, 0);
  if (record && sandbox->id && record->sandbox == sandbox->id) {
    owner = record->route >= POSTERN_ROUTE_LISTENER ? OWNER_WORKER : OWNER_SANDBOX;
  }
  bpf_sk_release(peer);
  return owner;
}
