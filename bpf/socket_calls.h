// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// Which sockets, options and ports a sandbox may have.
#pragma once

#include "dial.h"
#include "options.h"

enum { TCP_ULP = 31, SMALLEST_PAGE = 4096 };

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

// A port that the kernel picks is free, though it may have the number of the worker's in the other family.
static __always_inline int bind_port(struct bpf_sock_addr* ctx) {
  const struct postern_sandbox* sandbox = this_sandbox();
  const __u32 port = bpf_ntohs(ctx->user_port);
  const __u8 protocol = ctx->protocol;
  if (!port ||
      (port != worker_port(sandbox, protocol, true) && port != worker_port(sandbox, protocol, false))) {
    return PERMIT;
  }
  return refuse_call(sandbox, POSTERN_ACTION_BIND, reason_worker_port,
                     bpf_sk_storage_get(&sockets, ctx->sk, 0, 0), (const __u32[]){port, 0, 0});
}

static __always_inline bool is_forbidden_option(struct bpf_sockopt* ctx) {
  const int level = ctx->level;
  const int name = ctx->optname;
  if (level == IPPROTO_TCP && name == TCP_ULP) {
    // Kernel TLS is fine; "smc" would move the stream to another transport.
    const char* value = ctx->optval;
    return (const void*)(value + 1) > ctx->optval_end || *value != 't';
  }
  if ((level == IPPROTO_IP && name == IP_OPTIONS) || (level == IPPROTO_IPV6 && name == IPV6_RTHDR)) {
    return ctx->optlen > 0;
  }
  return is_forbidden_with_any_value(level, name);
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
