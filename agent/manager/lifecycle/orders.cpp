#include "agent/manager/lifecycle/orders.hpp"

#include <boost/json/parse.hpp>

#include "agent/manager/lifecycle/plan.hpp"
#include "common/policy/credential_secrets.hpp"
#include "common/policy/maskable.hpp"
#include "common/policy/provider_fields.hpp"
#include "common/sha256.hpp"
#include "common/words.hpp"

namespace postern {
namespace {

// An issuer is reached by the node's settings alone: a sandbox's own resolver and CA could divert its key.
ProviderNetwork network_for(const Record* record, const NodeSettings& node) {
  ProviderNetwork network{.resolvers = node.resolvers,
                          .node_allowed = node.allow_addresses,
                          .authorities = node.upstream_authorities + node.proxy.authorities,
                          .proxy = node.proxy.parent,
                          .node_local = node.local_addresses};
  if (record != nullptr) {
    const SandboxSettings& own = record->settings;
    if (own.resolvers && !own.resolvers->empty()) network.resolvers = *own.resolvers;
    for (const Cidr& range : own.allow_addresses.value_or(std::vector<Cidr>{}))
      network.node_allowed.push_back(range);
    network.authorities = upstream_authorities_for(*record, node);
  }
  return network;
}

void add_pod_token(Source& source, const SandboxSettings& settings, bool issued) {
  const boost::json::object block = boost::json::parse(source.provider).as_object();
  if (!block.contains("podToken")) return;
  const std::string audience(block.at("podToken").as_string());
  const std::string field(describe_provider(block.at("kind").as_string()).pod_token_field);
  // Otherwise a policy's author could have it posted to a URL of their own.
  if (!issued)
    throw Error("a pod's own token goes only to an issuer: write `issuer: NAME`, or give {}", field);
  const auto token = settings.pod_tokens.find(audience);
  if (token == settings.pod_tokens.end() || token->second.empty()) {
    throw Error(
        "it needs the pod's token for the audience {}: list that in the chart's tokenRequests, or give {}",
        quote(audience), field);
  }
  source.keys[field] = token->second;
}

void fill_in(Order& order, const Credential& credential, const Record& record, const NodeSettings& node) {
  const SandboxSettings& settings = record.settings;
  const bool issued = boost::json::parse(credential.provider).as_object().contains("issuer");
  if (issued) {
    const auto space = settings.labels.find("namespace");
    IssuedProvider completed =
        apply_issuer(node.issuers, credential.provider, space == settings.labels.end() ? "" : space->second);
    order.source.provider = std::move(completed.provider);
    order.key_files = std::move(completed.key_files);
  } else if (node.require_issuer) {
    throw Error(
        "this node mints only through its issuers: write `issuer: NAME` in place of the URL and the secret");
  }
  order.source.network = network_for(issued ? nullptr : &record, node);
  for (const auto& [field, name] : root_secrets_of(credential)) {
    const auto secret = settings.secrets.find(name);
    if (secret == settings.secrets.end() || secret->second.empty())
      throw Error("its root key, the secret {}, has been withdrawn", quote(name));
    order.source.keys[field] = secret->second;
  }
  add_pod_token(order.source, settings, issued);
}

}  // namespace

std::vector<Order> orders_for(const Record& record, const NodeSettings& node) {
  std::vector<Order> orders;
  for (const Credential& credential : record.policy.credentials) {
    if (credential.provider.empty()) continue;
    Order& order = orders.emplace_back(Order{.credential = credential.name,
                                             .source = {.provider = credential.provider},
                                             .on_first_use = credential.mint_on_first_use,
                                             .unmasked = credential.unmasked,
                                             .signs = signs_with(record.policy, credential)});
    try {
      fill_in(order, credential, record, node);
    } catch (const Error& error) {
      order.refusal = error.what();
    }
    // A value that was taken under `mask: false` may be too short to serve without it.
    order.identity =
        sha256_hex(fmt::format("{}{}\n{}\n{}", credential.name, order.unmasked ? " unmasked" : "",
                               order.source.provider, record.settings.run_id.value_or("")));
  }
  return orders;
}

}  // namespace postern
