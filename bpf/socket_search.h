// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// What userspace asks of the program in socket_search.bpf.c, and what it answers.
#pragma once

#include "layout.h"

struct postern_held_socket {
  struct postern_socket record;  // all zeroes if it has none
  __u64 inode;
  __u16 family;
  __u8 is_connection;  // TCP, and neither closed nor listening
  __u8 is_foreign;     // made outside the sandbox's cgroup
  __u32 fd;
};

struct postern_socket_search {
  __u64 sandbox;
  __u64 stale_before;  // connections that were approved under an earlier generation are wanted too
  __u32 sockets_map;   // its ID
  __u32 thread;        // the caller's descriptor for /proc/TID
  __u64 table;         // out: the same for threads that share their descriptors
  __u64 next;          // in and out: the descriptor to go on from
  struct postern_held_socket found;
};

enum postern_search_result {
  POSTERN_SEARCH_ENDED,
  POSTERN_SEARCH_PAUSED,
  POSTERN_SEARCH_FOUND,
  POSTERN_SEARCH_LOST,  // the thread has ended, or has taken another table
};
