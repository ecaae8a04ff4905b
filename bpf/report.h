// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// Counts verdicts and reports them, within each sandbox's own budget.
#pragma once

#include "maps.h"

// While the ring is over half full, as when the agent is away, an event costs this many times as much.
// The other half is then left to sandboxes that have been quiet.
enum { BACKLOG_COST = 50 };

// Two CPUs may both spend the same part of the budget, which only lets an extra event through.
static __always_inline bool spend_budget(__u64* spent_until, __u64 cost, __u64 now) {
  if (bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) > bpf_ringbuf_query(&events, BPF_RB_RING_SIZE) / 2) {
    cost *= BACKLOG_COST;
  }
  const __u64 from = *spent_until > now ? *spent_until : now;
  if (from > now + POSTERN_EVENT_BURST_NS) return false;
  *spent_until = from + cost;
  return true;
}

// Counts the event, and sends it if the budget allows. The caller has filled in its particulars. It is
// copied, as 6.1's verifier loses track of a reservation in the ring that is returned from a function.
static __noinline void send_event(const struct postern_sandbox* sandbox, struct postern_event* event,
                                  const struct postern_socket* socket) {
  const __u64 id = sandbox->id;
  struct postern_counters* counted = bpf_map_lookup_elem(&counters, &id);
  if (!counted) return;

  const bool denied = event->reason != reason_allowed;
  event->time_ns = bpf_ktime_get_boot_ns();
  event->sandbox = id;
  event->denied = denied;
  if (socket) {
    event->pid = socket->pid;
    __builtin_memcpy(event->comm, socket->comm, sizeof event->comm);
  }
  __sync_fetch_and_add(denied ? &counted->verdicts[1] : &counted->verdicts[0], 1);
  __u64* budget = denied ? &counted->budget_spent_until[1] : &counted->budget_spent_until[0];
  if (!spend_budget(budget, sandbox->event_interval_ns, event->time_ns) ||
      bpf_ringbuf_output(&events, event, sizeof *event, 0) != 0) {
    __sync_fetch_and_add(&counted->events_dropped, 1);
  }
}

static __always_inline void note_process(struct postern_socket* socket) {
  socket->pid = bpf_get_current_pid_tgid() >> 32;
  bpf_get_current_comm(socket->comm, sizeof socket->comm);
}

// Reports a refused call that names no address.
static __always_inline int refuse_call(const struct postern_sandbox* sandbox, __u8 action, __u8 reason,
                                       const struct postern_socket* socket, const __u32 arguments[3]) {
  struct postern_event event;
  __builtin_memset(&event, 0, sizeof event);
  event.reason = reason;
  event.action = action;
  __builtin_memcpy(event.arguments, arguments, sizeof event.arguments);
  send_event(sandbox, &event, socket);
  return REFUSE;
}

static __always_inline int refuse_socket(const struct postern_sandbox* sandbox, __u32 family, __u32 type,
                                         __u32 protocol) {
  struct postern_socket caller = {};
  note_process(&caller);
  return refuse_call(sandbox, POSTERN_ACTION_SOCKET, reason_socket_type, &caller,
                     (const __u32[]){family, type, protocol});
}
