// The backend that makes a sandbox on this machine.
#pragma once

#include "common/json_codec.hpp"
#include "sdk/backends/unconfined/descriptor.hpp"

namespace postern {

void json_fields(LocalOptions& options, auto& visit) {
  visit("readOnly", options.read_only), visit("audit", options.audit);
  visit("signingKey", options.signing_key), visit("upstreamCas", options.upstream_cas);
  visit("resolvers", options.resolvers), visit("allowAddresses", options.allow_addresses);
  visit("limits", options.limits), visit("acceptRisks", options.accept_risks);
  visit("proxy", options.proxy), visit("proxyLogin", options.proxy_login);
  visit("proxyExcept", options.proxy_except), visit("proxyCas", options.proxy_cas);
  visit("proxyResolves", options.proxy_resolves);
}

namespace harness {

inline constexpr Backend kLocalBackend{
    .name = "local",
    .program = "postern",
    .at_l1 = &kUnconfinedBackend,
    .needs_root = true,
    .read_options = [](const BackendArguments& arguments) { return encode_json(arguments.run_flags); }};

}  // namespace harness
}  // namespace postern
