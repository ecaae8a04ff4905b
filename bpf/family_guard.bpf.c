// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// Holds a sandbox to IP, Unix and netlink sockets. The cgroup hooks never see the other families: packet,
// XDP, vsock and the rest. It is an object of its own because many kernels refuse to load it.
#include "report.h"

char licence[] SEC("license") = "GPL";

SEC("lsm_cgroup/socket_create")
int family_guard(const __u64* arguments) {
  const struct postern_sandbox* sandbox = this_sandbox();
  const int family = (int)arguments[0];
  const bool for_the_kernel = (int)arguments[3];
  if (for_the_kernel || family == AF_INET || family == AF_INET6 || family == AF_UNIX ||
      family == AF_NETLINK) {
    return PERMIT;
  }
  return refuse_socket(sandbox, family, (__u32)arguments[1], (__u32)arguments[2]);
}
