// Short texts kept on a cgroup, as extended attributes. They outlive the agent, need no room on a file
// system, and go with the cgroup. Only root outside a container can read or write them.
#pragma once

#include "common/host/cgroup.hpp"

namespace postern {

// Empty if there is none.
std::string read_note(const Cgroup& cgroup, std::string_view name);
void write_note(const Cgroup& cgroup, std::string_view name, std::string_view text);
void remove_note(const Cgroup& cgroup, std::string_view name);

}  // namespace postern
