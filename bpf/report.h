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

// Returns an event to fill in and submit, or NULL if it was only counted. It is inline so that the caller's
// test merges with the one here: 6.1's verifier believes that a second test could find NULL, and sees a leak.
static __always_inline struct postern_event* begin_event(const struct postern_sandbox* sandbox, __u8 action,
                                                         __u8 reason, const struct postern_socket* socket) {
  const __u64 id = sandbox->id;
  struct postern_counters* counted = bpf_map_lookup_elem(&counters, &id);
  if (!counted) return NULL;

  const bool denied = reason != reason_allowed;
  const __u64 now = bpf_ktime_get_boot_ns();
  __sync_fetch_and_add(denied ? &counted->verdicts[1] : &counted->verdicts[0], 1);
  __u64* budget = denied ? &counted->budget_spent_until[1] : &counted->budget_spent_until[0];
  struct postern_event* event = NULL;
  if (spend_budget(budget, sandbox->event_interval_ns, now)) {
    event = bpf_ringbuf_reserve(&events, sizeof *event, 0);
  }
  if (!event) {
    __sync_fetch_and_add(&counted->events_dropped, 1);
    return NULL;
  }

  *event = (struct postern_event){
      .time_ns = now, .sandbox = id, .denied = denied, .reason = reason, .action = action};
  if (socket) {
    event->pid = socket->pid;
    __builtin_memcpy(event->comm, socket->comm, sizeof event->comm);
  }
  return event;
}

static __always_inline void note_process(struct postern_socket* socket) {
  socket->pid = bpf_get_current_pid_tgid() >> 32;
  bpf_get_current_comm(socket->comm, sizeof socket->comm);
}

// Reports a refused call that names no address.
static __always_inline int refuse_call(const struct postern_sandbox* sandbox, __u8 action, __u8 reason,
                                       const struct postern_socket* socket, const __u32 arguments[3]) {
  struct postern_event* event = begin_event(sandbox, action, reason, socket);
  if (event) {
    __builtin_memcpy(event->arguments, arguments, sizeof event->arguments);
    bpf_ringbuf_submit(event, 0);
  }
  return REFUSE;
}

static __always_inline int refuse_socket(const struct postern_sandbox* sandbox, __u32 family, __u32 type,
                                         __u32 protocol) {
  struct postern_socket caller = {};
  note_process(&caller);
  return refuse_call(sandbox, POSTERN_ACTION_SOCKET, reason_socket_type, &caller,
                     (const __u32[]){family, type, protocol});
}
