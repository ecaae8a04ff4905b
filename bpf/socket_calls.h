// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// Which sockets, options and ports a sandbox may have.
#pragma once

#include <linux/in6.h>

#include "dial.h"

enum { SOL_SOCKET = 1, SO_ATTACH_REUSEPORT_CBPF = 51, SO_ATTACH_REUSEPORT_EBPF = 52, TCP_ULP = 31 };
enum { SMALLEST_PAGE = 4096 };

static __always_inline int create_socket(struct bpf_sock* sk) {
  const struct postern_sandbox* sandbox = this_sandbox();
  if ((sk->type != SOCK_STREAM || sk->protocol != IPPROTO_TCP) &&
      (sk->type != SOCK_DGRAM || sk->protocol != IPPROTO_UDP)) {
    return refuse_socket(sandbox, sk->family, sk->type, sk->protocol);
  }
  struct postern_socket* socket = bpf_sk_storage_get(&sockets, sk, 0, BPF_SK_STORAGE_GET_F_CREATE);
  if (!socket) return REFUSE;
  socket->sandbox = sandbox->id;
  socket->naming = POSTERN_NAMED_NONE;
  note_process(socket);
  return PERMIT;
}

static __always_inline int bind_port(struct bpf_sock* sk) {
  const struct postern_sandbox* sandbox = this_sandbox();
  const __u32 port = sk->src_port;
  const __u8 protocol = sk->protocol;
  if (!port ||
      (port != worker_port(sandbox, protocol, true) && port != worker_port(sandbox, protocol, false))) {
    return PERMIT;
  }
  return refuse_call(sandbox, POSTERN_ACTION_BIND, reason_worker_port, bpf_sk_storage_get(&sockets, sk, 0, 0),
                     (const __u32[]){port, 0, 0});
}

static __always_inline bool is_forbidden_option(struct bpf_sockopt* ctx) {
  const int name = ctx->optname;
  switch (ctx->level) {
    case SOL_SOCKET:
      // These could deliver a packet to another socket than the one that the floor looked up.
      return name == SO_ATTACH_REUSEPORT_CBPF || name == SO_ATTACH_REUSEPORT_EBPF;
    case IPPROTO_TCP: {
      // Kernel TLS is fine; "smc" would move the stream to another transport.
      const char* value = ctx->optval;
      return name == TCP_ULP && ((const void*)(value + 1) > ctx->optval_end || *value != 't');
    }
    case IPPROTO_IP:
      // A join makes the kernel send a report that has no socket, and that the floor never sees.
      return name == IP_ADD_MEMBERSHIP || name == IP_ADD_SOURCE_MEMBERSHIP || name == MCAST_JOIN_GROUP ||
             name == MCAST_JOIN_SOURCE_GROUP || name == IP_FREEBIND || name == IP_TRANSPARENT ||
             (name == IP_OPTIONS && ctx->optlen > 0);
    case IPPROTO_IPV6:
      return name == IPV6_ADD_MEMBERSHIP || name == IPV6_JOIN_ANYCAST || name == MCAST_JOIN_GROUP ||
             name == MCAST_JOIN_SOURCE_GROUP || name == IPV6_FREEBIND || name == IPV6_TRANSPARENT ||
             (name == IPV6_RTHDR && ctx->optlen > 0);
    default:
      return false;
  }
}

static __always_inline int set_option(struct bpf_sockopt* ctx) {
  const struct postern_sandbox* sandbox = this_sandbox();
  if (ctx->level == POSTERN_SOL && ctx->optname == POSTERN_SO_CLAIM) {
    struct postern_socket* socket = bpf_sk_storage_get(&sockets, ctx->sk, 0, BPF_SK_STORAGE_GET_F_CREATE);
    if (!socket) return REFUSE;
    socket->sandbox = sandbox->id;
    ctx->optlen = -1;  // handled: the kernel is not to look at it
    return PERMIT;
  }
  if (is_forbidden_option(ctx)) {
    return refuse_call(sandbox, POSTERN_ACTION_OPTION, reason_socket_option,
                       bpf_sk_storage_get(&sockets, ctx->sk, 0, 0),
                       (const __u32[]){ctx->level, ctx->optname, 0});
  }
  // glibc's resolver sets this, and would then give up on a query that is lost while it awaits the worker.
  if (sandbox->patient && ((ctx->level == IPPROTO_IP && ctx->optname == IP_RECVERR) ||
                           (ctx->level == IPPROTO_IPV6 && ctx->optname == IPV6_RECVERR))) {
    ctx->optlen = -1;
  }
  // The program is shown one page of a long value; 0 tells the kernel to use the caller's own.
  if (ctx->optlen > SMALLEST_PAGE) ctx->optlen = 0;
  return PERMIT;
}
