// A kubeconfig is refused with an Error, or describes a server that the client takes. No file is read.
#include <cassert>
#include <cstdint>

#include "sdk/backends/kubernetes/kubeconfig.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace postern;  // NOLINT(google-build-using-namespace)
  const std::string text(reinterpret_cast<const char*>(data), size);
  harness::ClusterAccess access;
  try {
    access = harness::parse_kubeconfigs({{"/folder/config", text}}, "",
                                        [](const fs::path& file) { return file.filename().native(); });
  } catch (const Error&) {
    return 0;
  }
  assert(!access.server.tls_name.empty());
  const kube::Client client(access.server);
  return 0;
}
