// Unix sockets: streams at paths whose folder may have any length, and pairs.
#pragma once

#include <utility>

#include "common/host/files.hpp"

namespace postern {

// Replaces a socket that is at the path, and fails on any other file. Only its owner may connect. The socket
// does not block.
Descriptor listen_at(const fs::path& path);
// Empty, with errno set, on failure. `flags` are those of socket(2).
Descriptor connect_to(const fs::path& path, int flags);
std::pair<Descriptor, Descriptor> socket_pair(int type);

}  // namespace postern
