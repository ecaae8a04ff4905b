// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// What happens when a sandbox names a destination: deny, steer or direct.
#pragma once

#include "peer.h"

// The verifier wants each field of the context reached at a constant offset, one access at a time.
static __always_inline struct target read_target(const volatile struct bpf_sock_addr* ctx, bool v6) {
  struct target target = {.port = bpf_ntohs(ctx->user_port), .protocol = ctx->protocol};
  target.address =
      v6 ? (struct postern_address){{ctx->user_ip6[0], ctx->user_ip6[1], ctx->user_ip6[2], ctx->user_ip6[3]}}
         : from_v4(ctx->user_ip4);
  return target;
}

static __always_inline void write_target(volatile struct bpf_sock_addr* ctx, bool v6,
                                         const struct postern_address* address, __u16 port) {
  if (v6) {
    ctx->user_ip6[0] = address->words[0];
    ctx->user_ip6[1] = address->words[1];
    ctx->user_ip6[2] = address->words[2];
    ctx->user_ip6[3] = address->words[3];
  } else {
    ctx->user_ip4 = address->words[3];
  }
  ctx->user_port = bpf_htons(port);
}

static __always_inline __u16 worker_port(const struct postern_sandbox* sandbox, __u8 protocol, bool v4) {
  if (protocol == IPPROTO_TCP) return v4 ? sandbox->tcp4_port : sandbox->tcp6_port;
  return v4 ? sandbox->udp4_port : sandbox->udp6_port;
}

// Decides, and changes `ends->remote` to where the flow must really go.
static __always_inline struct verdict route_to(void* ctx, const struct postern_sandbox* sandbox,
                                               struct ends* ends) {
  struct target* target = &ends->remote;
  const bool v4 = is_v4(&target->address);
  ends->local_address = loopback(v4);
  // The kernel would send this to the socket's own address, whichever that is.
  if (is_unspecified(&target->address)) target->address = loopback(v4);

  struct verdict verdict = sandbox->generation ? approval(POSTERN_ROUTE_STEERED) : denial(reason_closed);
  if (target->port != DNS_PORT) {
    verdict = judge(sandbox, table_of(target->protocol), &target->address, target->port);
    if (sandbox->id && is_loopback(&target->address)) {
      // The floor decides on each datagram, since which socket gets one depends on its source port.
      const enum owner owner =
          target->protocol == IPPROTO_TCP ? peer_owner(ctx, sandbox, ends) : OWNER_NOBODY;
      if (owner == OWNER_SANDBOX) return approval(POSTERN_ROUTE_LOOPBACK);
      if (verdict.route == POSTERN_ROUTE_NONE) {
        return owner == OWNER_NOBODY ? approval(POSTERN_ROUTE_LOOPBACK) : denial(reason_foreign_loopback);
      }
    }
  }
  if (verdict.route != POSTERN_ROUTE_STEERED) return verdict;

  target->address = loopback(v4);
  target->port = worker_port(sandbox, target->protocol, v4);
  const enum owner owner = peer_owner(ctx, sandbox, ends);
  const bool can_wait = owner == OWNER_NOBODY && sandbox->patient && target->port;
  return owner == OWNER_WORKER || can_wait ? verdict : denial(reason_worker_unavailable);
}

// Runs under the socket's lock. For TCP, that is only ever while the socket is closed.
static __always_inline int dial(struct bpf_sock_addr* ctx, bool v6, __u8 action) {
  const struct postern_sandbox* sandbox = this_sandbox();
  const struct target named = read_target(ctx, v6);
  if (named.protocol != IPPROTO_TCP && named.protocol != IPPROTO_UDP) return REFUSE;
  // A connected socket that sends control messages comes here with no destination.
  if (action == POSTERN_ACTION_SEND && named.port == 0) return PERMIT;
  struct postern_socket* socket = bpf_sk_storage_get(&sockets, ctx->sk, 0, BPF_SK_STORAGE_GET_F_CREATE);
  if (!socket) return REFUSE;

  struct ends ends = {.remote = named};
  const struct verdict verdict = route_to(ctx, sandbox, &ends);
  const bool repeated = named.protocol == IPPROTO_UDP && socket->route == verdict.route &&
                        socket->port == named.port && same_address(&socket->address, &named.address);
  if (!repeated)
    socket->naming = socket->naming == POSTERN_NAMED_NONE ? POSTERN_NAMED_ONE : POSTERN_NAMED_MANY;
  socket->sandbox = sandbox->id;
  socket->generation = sandbox->generation;
  socket->address = named.address;
  socket->port = named.port;
  socket->route = verdict.route;
  socket->drop_reported = false;
  note_process(socket);

  if (verdict.route == POSTERN_ROUTE_NONE) {
    // glibc connects UDP sockets only to sort addresses. The floor refuses, and reports, a real send.
    if (named.protocol == IPPROTO_UDP && action == POSTERN_ACTION_CONNECT && named.port != DNS_PORT) {
      return PERMIT;
    }
    report(sandbox, action, &verdict, &named, socket);
    return REFUSE;
  }
  if (verdict.route == POSTERN_ROUTE_DIRECT && !repeated) report(sandbox, action, &verdict, &named, socket);
  if (verdict.route == POSTERN_ROUTE_STEERED && named.port != DNS_PORT) {
    const struct postern_flow_key key = flow_key(sandbox, &named, verdict.route, reason_allowed);
    count_flow(&key, NULL, socket);
  }
  write_target(ctx, v6, &ends.remote.address, ends.remote.port);
  return PERMIT;
}

// Shows a steered socket the peer that it asked for, in place of the worker.
static __always_inline int undo_steering(struct bpf_sock_addr* ctx, bool v6) {
  const struct postern_sandbox* sandbox = this_sandbox();
  const struct postern_socket* socket = bpf_sk_storage_get(&sockets, ctx->sk, 0, 0);
  if (!socket || socket->route != POSTERN_ROUTE_STEERED) return PERMIT;
  const struct target seen = read_target(ctx, v6);
  if (!is_loopback(&seen.address)) return PERMIT;
  if (seen.protocol == IPPROTO_TCP ||
      seen.port == worker_port(sandbox, seen.protocol, is_v4(&seen.address))) {
    write_target(ctx, v6, &socket->address, socket->port);
  }
  return PERMIT;
}
