#include "agent/manager/credentials/trust.hpp"

#include <fmt/core.h>

#include "agent/manager/credentials/secrets.hpp"
#include "agent/manager/credentials/trust_store.hpp"
#include "common/policy/placeholder.hpp"

namespace postern {

Environment sandbox_environment(const Policy& policy, const fs::path& directory) {
  Environment environment;
  for (const char* name :
       {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "PIP_CERT",
        "HTTPLIB2_CA_CERTS", "NODE_EXTRA_CA_CERTS", "DENO_CERT", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE",
        "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "NIX_SSL_CERT_FILE"}) {
    environment[name] = directory / "ca-bundle.pem";
  }
  environment["JAVA_TOOL_OPTIONS"] = "-Djavax.net.ssl.trustStore=" + (directory / "truststore.p12").native();
  for (const Credential& credential : policy.credentials) {
    if (!credential.env.empty()) environment[credential.env] = placeholder_for(credential);
  }
  // An AWS client sends nothing until it has keys to sign with.
  for (const EgressRule& rule : policy.egress) {
    for (const Injection& injection : rule.inject) {
      if (injection.kind != Injection::Kind::sigv4) continue;
      environment.insert(
          {{"AWS_ACCESS_KEY_ID", "AKIAPOSTERNPLACEHOLD"}, {"AWS_SECRET_ACCESS_KEY", "postern-placeholder"}});
    }
  }
  return environment;
}

TrustFiles trust_files(const Policy& policy, std::string_view authority, std::string_view others,
                       const std::optional<fs::path>& directory) {
  TrustFiles files{std::string(authority), fmt::format("{}{}", authority, others),
                   java_trust_store(authority, others)};
  if (!directory) return files;
  std::string& lines = files.environment.emplace();
  for (const auto& [name, value] : sandbox_environment(policy, *directory))
    lines += fmt::format("{}={}\n", name, value);
  return files;
}

}  // namespace postern
