// Making and naming network namespaces.
#pragma once

#include <cstdint>

#include "common/host/files.hpp"

namespace postern {

// A namespace with nothing but loopback. The calling thread stays where it is.
Descriptor make_network_namespace();
Descriptor open_network_namespace(const fs::path& path);
Descriptor own_network_namespace();
// The number that tells a live namespace of any kind from others; 0 if the path does not lead to one.
std::uint64_t namespace_number(const fs::path& path);

}  // namespace postern
