// The JSON form of a job's parts, which the lease journal stores too.
#pragma once

#include <array>

#include "common/json_codec.hpp"
#include "common/minting/job.hpp"

namespace postern {

constexpr std::array<std::string_view, 3> json_names(JobKind) {
  return {"mint", "renew", "revoke"};
}

void json_fields(ParentProxy& proxy, auto& visit) {
  visit("host", proxy.host), visit("port", proxy.port), visit("secure", proxy.secure),
      visit("login", proxy.login);
  visit("exceptHosts", proxy.except_hosts), visit("exceptRanges", proxy.except_ranges);
  visit("resolves", proxy.resolves, Presence::added);
}

void json_fields(ProviderNetwork& network, auto& visit) {
  visit("resolvers", network.resolvers), visit("hosts", network.hosts);
  visit("nodeAllowed", network.node_allowed), visit("authorities", network.authorities),
      visit("proxy", network.proxy);
  visit("nodeLocal", network.node_local, Presence::added);
}

void json_fields(Source& source, auto& visit) {
  visit("provider", source.provider), visit("keys", source.keys), visit("network", source.network);
}

void json_fields(Grant& grant, auto& visit) {
  visit("value", grant.value), visit("handle", grant.handle), visit("seconds", grant.seconds);
  visit("renewable", grant.renewable), visit("irrevocable", grant.irrevocable);
}

template <typename T>
Secret encode_secret_json(const T& value) {
  std::string text = encode_json(value);
  text += '\n';
  Secret secret(text);
  ::explicit_bzero(text.data(), text.size());
  return secret;
}

}  // namespace postern
