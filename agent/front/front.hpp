// The life of a front: it confines itself before it reads anything, and ends with the manager.
#pragma once

#include "agent/front/manager_link.hpp"
#include "common/confinement/syscall_filter.hpp"

namespace postern {

struct FrontConfinement {
  std::uint32_t memory_mib = 0;
  // With `dials`, it also gets a copy of the files that resolve a name.
  Abilities abilities{.dials = false};
  bool leaves_network = false;  // for a namespace with no device
};

// Its messages go to the manager's log.
[[noreturn]] void run_front(const FrontConfinement& confinement,
                            const std::function<Async<>(ManagerLink&)>& serve);

}  // namespace postern
