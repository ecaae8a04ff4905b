#include "agent/manager/lifecycle/plan.hpp"

#include <algorithm>
#include <set>

#include "agent/manager/lifecycle/resolver.hpp"
#include "agent/manager/link/core_link.hpp"
#include "common/policy/loopback_names.hpp"
#include "common/policy/synthetic_rules.hpp"
#include "common/words.hpp"

namespace postern {
namespace {

ResolverSettings resolver_for(const Record& record, const NodeSettings& node, CoreLink& core,
                              std::string& version) {
  const auto& own = record.settings.resolvers;
  if (own && !own->empty())
    return {.servers = *own, .search = record.settings.search_domains.value_or(std::vector<std::string>{})};
  if (!node.resolvers.empty()) return {node.resolvers};
  const ResolverFiles files = core.ask<&core::Files::resolver>();
  version = files.version;
  // A machine's hosts file can be a block list of any length.
  ResolverSettings resolver = parse_resolver_files(files);
  const ConnectionMatcher matcher(record.policy, {});
  std::set<std::string> on_the_way;
  if (const auto proxy = node.proxy.parent) on_the_way.insert(proxy->host);
  for (const EgressRule& rule : record.policy.egress) {
    if (rule.upstream) on_the_way.insert(rule.upstream->host);
  }
  std::erase_if(resolver.hosts, [&](const auto& host) {
    return !on_the_way.contains(host.first) && !matcher.judge_name(host.first).allowed();
  });
  return resolver;
}

Configuration configuration_for(const Record& record, const NodeSettings& node, ResolverSettings resolver) {
  const SandboxSettings& settings = record.settings;
  Configuration configuration{.policy = record.policy,
                              .credentials = bind_credentials(record.policy, settings.secrets),
                              .authority_certificate = record.authority.certificate,
                              .authority_key = record.authority.key,
                              .upstream_authorities = upstream_authorities_for(record, node),
                              .resolver = std::move(resolver),
                              .allow_addresses = settings.allow_addresses.value_or(std::vector<Cidr>{}),
                              .synthetic = record.synthetic,
                              .answer_v6 = settings.ipv6_only.value_or(false),
                              .relay_addresses = node.is_run,
                              .limits = limits_for(record, node),
                              .proxy = node.proxy.parent,
                              .local_addresses = node.local_addresses};
  if (!settings.labels.contains("held")) configuration.sandbox_name = settings.name.value_or("");
  std::ranges::copy(node.allow_addresses, std::back_inserter(configuration.allow_addresses));
  return configuration;
}

}  // namespace

Plan::Plan(const Record& record, const NodeSettings& node, CoreLink& core)
    : configuration(configuration_for(record, node, resolver_for(record, node, core, resolver_version))),
      matcher(configuration.policy, configuration.allow_addresses, configuration.local_addresses) {}

std::vector<TableEntry> Plan::tables() const {
  return compile_tables(
      matcher, {configuration.synthetic, configuration.resolver.servers, configuration.relay_addresses,
                configuration.proxy ? &*configuration.proxy : nullptr});
}

void require_holdable(const Record& record, const NodeSettings& node, CoreLink& core) {
  refuse_synthetic_rules(record.policy, record.synthetic);
  if (node.is_run) refuse_loopback_names(record.policy, node.name);
  if (!record.settings.stack) return;
  constexpr std::string_view kWhy = "the worker cannot reach the loopback of a gVisor or Kata sandbox";
  for (const EgressRule& rule : record.policy.egress) {
    if (std::ranges::any_of(rule.allow_addresses, &Address::is_loopback, &Cidr::base))
      throw Error("the rule {} cannot be held: its allowAddresses has loopback, and {}", quote(rule.name),
                  kWhy);
  }
  std::string version;
  if (std::ranges::any_of(resolver_for(record, node, core, version).servers, &Address::is_loopback,
                          &Endpoint::address))
    throw Error("its resolver is on loopback, and {}", kWhy);
}

bool follows_machine_resolver(const Record& record, const NodeSettings& node) {
  const auto& own = record.settings.resolvers;
  const bool is_given = (own && !own->empty()) || !node.resolvers.empty();
  return !is_given && record.phase == Phase::serving;
}

Limits limits_for(const Record& record, const NodeSettings& node) {
  return with_values(node.limits, record.settings.limits);
}

std::string upstream_authorities_for(const Record& record, const NodeSettings& node) {
  return node.upstream_authorities + node.proxy.authorities +
         record.settings.upstream_authorities.value_or("");
}

bool accepts(const Record& record, const NodeSettings& node, Risk risk) {
  const auto& own = record.settings.accepted_risks;
  return std::ranges::count(node.accepted_risks, risk) > 0 || (own && std::ranges::count(*own, risk) > 0);
}

}  // namespace postern
