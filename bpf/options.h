// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// The socket options that a sandbox may never set.
#pragma once

#include <linux/in.h>
#include <linux/in6.h>

#include "maps.h"

enum { SOL_SOCKET = 1, SO_ATTACH_REUSEPORT_CBPF = 51, SO_ATTACH_REUSEPORT_EBPF = 52 };

static __always_inline bool is_forbidden_with_any_value(int level, int name) {
  switch (level) {
    case SOL_SOCKET:
      // These could deliver a packet to another socket than the one that the floor looked up.
      return name == SO_ATTACH_REUSEPORT_CBPF || name == SO_ATTACH_REUSEPORT_EBPF;
    case IPPROTO_IP:
      // A join makes the kernel send a report that has no socket, and that the floor never sees.
      return name == IP_ADD_MEMBERSHIP || name == IP_ADD_SOURCE_MEMBERSHIP || name == MCAST_JOIN_GROUP ||
             name == MCAST_JOIN_SOURCE_GROUP || name == IP_FREEBIND || name == IP_TRANSPARENT;
    case IPPROTO_IPV6:
      return name == IPV6_ADD_MEMBERSHIP || name == IPV6_JOIN_ANYCAST || name == MCAST_JOIN_GROUP ||
             name == MCAST_JOIN_SOURCE_GROUP || name == IPV6_FREEBIND || name == IPV6_TRANSPARENT;
    default:
      return false;
  }
}
