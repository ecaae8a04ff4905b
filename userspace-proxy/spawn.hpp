// Forks a worker from the template, into its cgroup and its confinement.
#pragma once

#include <vector>

#include "common/confinement/syscall_filter.hpp"
#include "common/descriptor.hpp"
#include "common/tls/public_roots.hpp"
#include "common/worker/messages.hpp"

namespace postern::proxy {

// What the template makes once, for all its workers.
struct Inheritance {
  PublicRoots roots;
  SyscallFilter filter;
};

// Returns once the worker is confined and takes connections on its control socket. If it throws Error,
// there is no worker. `descriptors` are in the order of SpawnDescriptor.
void spawn_worker(const Spawn& spawn, const std::vector<Descriptor>& descriptors,
                  const Inheritance& inheritance);

}  // namespace postern::proxy
