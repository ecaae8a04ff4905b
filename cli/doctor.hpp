// `postern doctor`: what this machine lacks, and how to fix it.
#pragma once

#include "common/host/files.hpp"

namespace postern {

// Returns 1 if postern cannot work here.
int run_doctor(const fs::path& agent_socket, bool json);

}  // namespace postern
