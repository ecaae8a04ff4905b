// Gives up root's user and capabilities. Each step throws Error if it fails.
#pragma once

#include <sys/types.h>

namespace postern {

// A confined process's user and group are this plus its process ID, so no two that live share them.
constexpr uid_t kWorkerUserBase = 0x70000000;
// The manager's files outlive it, so its user is always the same. No process has the ID 0.
constexpr uid_t kManagerUser = kWorkerUserBase;

// These two reach only the calling thread.
void drop_bounding_set();
void drop_capabilities();
// With no group or capability, and no way to gain any. 0 keeps the present user and groups.
void become_user(uid_t id);

}  // namespace postern
