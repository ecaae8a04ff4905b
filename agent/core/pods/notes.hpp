// Short texts kept on a pod's cgroup, as extended attributes. They outlive the agent, need no room on a file
// system, and go with the cgroup. No container can read or write them.
#pragma once

#include "common/host/cgroup.hpp"

namespace postern::kubernetes {

// Empty if there is none.
std::string read_note(const Cgroup& cgroup, std::string_view name);
void write_note(const Cgroup& cgroup, std::string_view name, std::string_view text);

}  // namespace postern::kubernetes
