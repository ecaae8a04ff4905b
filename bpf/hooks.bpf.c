// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// The hooks. Those named worker_* go on a worker's cgroup, and the others on its sandbox's. A link is
// pinned under its program's name.
#include "dial.h"
#include "floor.h"
#include "socket_calls.h"
#include "worker.h"

char licence[] SEC("license") = "GPL";

SEC("cgroup/connect4")
int connect4(struct bpf_sock_addr* ctx) {
  return dial(ctx, false, POSTERN_ACTION_CONNECT);
}

SEC("cgroup/sendmsg4")
int sendmsg4(struct bpf_sock_addr* ctx) {
  return dial(ctx, false, POSTERN_ACTION_SEND);
}

SEC("cgroup/recvmsg4")
int recvmsg4(struct bpf_sock_addr* ctx) {
  return undo_steering(ctx, false);
}

SEC("cgroup/getpeername4")
int getpeername4(struct bpf_sock_addr* ctx) {
  return undo_steering(ctx, false);
}

SEC("cgroup/bind4")
int bind4(struct bpf_sock_addr* ctx) {
  return bind_port(ctx);
}

SEC("cgroup/connect6")
int connect6(struct bpf_sock_addr* ctx) {
  return dial(ctx, true, POSTERN_ACTION_CONNECT);
}

SEC("cgroup/sendmsg6")
int sendmsg6(struct bpf_sock_addr* ctx) {
  return dial(ctx, true, POSTERN_ACTION_SEND);
}

SEC("cgroup/recvmsg6")
int recvmsg6(struct bpf_sock_addr* ctx) {
  return undo_steering(ctx, true);
}

SEC("cgroup/getpeername6")
int getpeername6(struct bpf_sock_addr* ctx) {
  return undo_steering(ctx, true);
}

SEC("cgroup/bind6")
int bind6(struct bpf_sock_addr* ctx) {
  return bind_port(ctx);
}

SEC("cgroup/sock_create")
int sock_create(struct bpf_sock* ctx) {
  return create_socket(ctx);
}

SEC("cgroup/setsockopt")
int setsockopt(struct bpf_sockopt* ctx) {
  return set_option(ctx);
}

SEC("cgroup_skb/egress")
int egress(struct __sk_buff* ctx) {
  return filter_packet(ctx, false);
}

SEC("cgroup_skb/ingress")
int ingress(struct __sk_buff* ctx) {
  return filter_packet(ctx, true);
}

SEC("sockops")
int sock_ops(struct bpf_sock_ops* ctx) {
  record_inbound(ctx);
  return PERMIT;
}

SEC("cgroup/connect4")
int worker_connect4(struct bpf_sock_addr* ctx) {
  return guard_dial(ctx, false, POSTERN_ACTION_CONNECT);
}

SEC("cgroup/sendmsg4")
int worker_sendmsg4(struct bpf_sock_addr* ctx) {
  return guard_dial(ctx, false, POSTERN_ACTION_SEND);
}

SEC("cgroup/connect6")
int worker_connect6(struct bpf_sock_addr* ctx) {
  return guard_dial(ctx, true, POSTERN_ACTION_CONNECT);
}

SEC("cgroup/sendmsg6")
int worker_sendmsg6(struct bpf_sock_addr* ctx) {
  return guard_dial(ctx, true, POSTERN_ACTION_SEND);
}

SEC("cgroup_skb/egress")
int worker_egress(struct __sk_buff* ctx) {
  return filter_worker_packet(ctx, false);
}

SEC("cgroup_skb/ingress")
int worker_ingress(struct __sk_buff* ctx) {
  return filter_worker_packet(ctx, true);
}

SEC("sockops")
int worker_sock_ops(struct bpf_sock_ops* ctx) {
  finish_handover(ctx);
  return PERMIT;
}

SEC("cgroup/getsockopt")
int worker_origin(struct bpf_sockopt* ctx) {
  return tell_origin(ctx);
}
