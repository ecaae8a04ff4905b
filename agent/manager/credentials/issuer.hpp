// Providers that the node's settings define, so that a policy's author needs neither their URL nor their key.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/host/files.hpp"

namespace postern {

struct Issuer {
  std::string name;
  std::vector<std::string> namespaces;  // whose pods may use it; "*" is every one
  std::string provider;                 // JSON, with the widest scope
  fs::path folder;                      // where relative paths of its root keys start
};

// Could it be the name of a Kubernetes namespace?
bool is_namespace(std::string_view text);

// The paths of its root keys, for any namespace, as fnmatch() patterns.
std::vector<std::string> key_patterns_of(const Issuer& issuer);

struct IssuedProvider {
  std::string provider;
  std::map<std::string, fs::path> key_files;  // by field
};

// Completes a policy's block from the issuer that it names. `space` is the pod's namespace, or empty. Throws
// Error if the issuer is not this sandbox's to use, or the block asks for more than it allows.
IssuedProvider apply_issuer(const std::vector<Issuer>& issuers, const std::string& asked,
                            const std::string& space);

}  // namespace postern
