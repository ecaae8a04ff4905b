#include "agent/core/files/trust_files.hpp"

#include "common/system_bundles.hpp"

namespace postern {

void write_trust_files(const fs::path& directory, const TrustFiles& files) {
  make_directory(directory, 0755);
  update_file(directory / "ca.pem", files.authority, 0644);
  update_file(directory / "ca-bundle.pem", files.bundle, 0644);
  update_file(directory / "truststore.p12", files.java_store, 0644);
  if (files.environment) update_file(directory / "environment", *files.environment, 0644);
}

std::string public_roots() {
  for (const char* bundle : kSystemBundles) {
    if (auto roots = try_read_file(bundle)) return std::move(*roots);
  }
  return "";
}

}  // namespace postern
