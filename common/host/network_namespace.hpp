// Making and naming network namespaces.
#pragma once

#include <cstdint>

#include "common/host/files.hpp"

namespace postern {

// Keeps the calling thread in a network namespace for as long as it lives. Throws Error.
class NamespaceVisit {
 public:
  explicit NamespaceVisit(const Descriptor& network_namespace);
  NamespaceVisit(const NamespaceVisit&) = delete;
  NamespaceVisit& operator=(const NamespaceVisit&) = delete;
  ~NamespaceVisit();

 private:
  Descriptor home_;
};

// A namespace with nothing but loopback. The calling thread stays where it is.
Descriptor make_bare_network_namespace();
// The same, with an address and a default route that lead nowhere.
Descriptor make_network_namespace();
bool is_network_namespace(const Descriptor& file);
Descriptor open_network_namespace(const fs::path& path);
Descriptor own_network_namespace();
// The number that tells a live namespace of any kind from others; 0 if the path does not lead to one.
std::uint64_t namespace_number(const fs::path& path);
// The number of the user namespace that owns a network namespace, or 0.
std::uint64_t owner_of(const Descriptor& network_namespace);

}  // namespace postern
