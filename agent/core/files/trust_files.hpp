// The public files with which a sandbox's clients trust its worker.
#pragma once

#include <optional>

#include "common/host/files.hpp"

namespace postern {

struct TrustFiles {
  std::string authority;                   // ca.pem: the sandbox's CA
  std::string bundle;                      // ca-bundle.pem adds the others that it is to trust
  std::string java_store;                  // truststore.p12 has the same
  std::optional<std::string> environment;  // the variables, a line each
};

void write_trust_files(const fs::path& directory, const TrustFiles& files);
// The machine's public roots; empty if it has none.
std::string public_roots();

}  // namespace postern
