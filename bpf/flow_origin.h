// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// What the kernel tells a worker about a connection that it accepted.
#pragma once

#include <linux/types.h>

// getsockopt(accepted, POSTERN_SOL, POSTERN_SO_ORIGIN) fills a postern_origin. It fails for a connection
// that was not steered from a sandbox.
enum { POSTERN_SOL = 0x706f7374, POSTERN_SO_ORIGIN = 1 };

struct postern_origin {
  __u64 sandbox;      // the cgroup ID
  __be32 address[4];  // what the client dialled; IPv4 as ::ffff:a.b.c.d
  __u16 port;         // host byte order
  __u16 reserved;
  __u32 pid;
  char comm[16];  // chosen by the sandbox, and not always terminated
};
