// How `run` makes and changes its one sandbox. It has no other tenant, so it compiles policies itself.
#pragma once

#include "agent/manager/lifecycle/node.hpp"

namespace postern {

Async<Compiled> compile_here(Requester requester, Compilation job);

// If `interrupted` says yes while the change waits, it is cancelled, and the result is false.
Async<bool> make_change(const Facilities& node, Async<> change, std::function<bool()> interrupted);

}  // namespace postern
