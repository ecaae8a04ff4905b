// Takes records in. Writing the rules out is in suggested_rules.cpp.
#include "agent/advice/suggester.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "agent/audit/tally.hpp"
#include "agent/evidence/reason_names.hpp"
#include "common/policy/address_guard.hpp"
#include "common/policy/git.hpp"
#include "common/policy/host.hpp"
#include "common/policy/learning.hpp"

namespace postern {
namespace {

constexpr std::size_t kMostLeft = 50;
constexpr std::size_t kMostInList = 16;
constexpr std::size_t kMostPathSummaries = 10'000;

Policy enforcing(Policy policy) {
  policy.mode = Mode::enforce;
  return policy;
}

Policy denying_whole(std::vector<DenyRule> deny) {
  for (DenyRule& entry : deny) entry.http.clear();
  return {.deny = std::move(deny)};
}

bool is_made_of(std::string_view text, std::string_view others, bool lower_case_too) {
  return !text.empty() && text.size() <= 200 && std::ranges::all_of(text, [&](char c) {
    return (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || (lower_case_too && c >= 'a' && c <= 'z') ||
           others.find(c) != std::string_view::npos;
  });
}

bool lacks_a_rule(const AuditRecord& record) {
  const std::string_view reason = record.reason;
  return reason == "host-not-allowed" || reason == "port-not-allowed" || reason == "address-not-allowed" ||
         reason == "request-not-allowed" || reason == "git-not-allowed" || reason == "inbound-not-allowed" ||
         (reason == "private-address" && record.rule.empty());
}

void add_to(std::set<std::string>& list, std::string_view item) {
  if (list.size() < kMostInList) list.emplace(item.substr(0, 200));
}

}  // namespace

Suggester::Suggester(const Policy& base)
    : matcher_(enforcing(base), {}), relay_denials_(denying_whole(base.deny), {}) {
  for (const EgressRule& rule : matcher_.policy().egress) {
    if (!rule.git.empty() ||
        std::ranges::any_of(rule.http, [](const auto& one) { return !one.query.empty(); }))
      unseen_conditions_.insert(rule.name);
  }
}

void Suggester::leave(const AuditRecord& record, std::string_view advice) {
  const std::string rule = record.rule.empty() ? "" : fmt::format(" by {}", record.rule.substr(0, 64));
  const std::string line = fmt::format("{} ({}{}): {}", record.destination().substr(0, 260),
                                       record.reason.substr(0, 64), rule, advice.substr(0, 200));
  add_up(left_[left_.size() < kMostLeft || left_.contains(line) ? line : "others"], record.occurrences());
}

std::optional<Suggester::Key> Suggester::key_of(const AuditRecord& record) const {
  const auto port = static_cast<std::uint16_t>(record.port);
  if (port == 0 || port != record.port || (port == 53 && !record.inbound)) return std::nullopt;
  const bool udp = record.protocol == "udp";
  if (record.host.empty()) {
    const auto address = Address::parse(record.address);
    if (!address || (udp && record.inbound)) return std::nullopt;
    const Reach reach = reach_of(Cidr::of(*address));
    if (!record.inbound && reach != Reach::global && reach != Reach::local) return std::nullopt;
    return Key{record.inbound ? Kind::inbound : Kind::address, address->text(), port,
               udp ? Protocol::udp : Protocol::tcp};
  }
  auto host = normalize_host(record.host);
  if (!host || udp) return std::nullopt;
  Protocol protocol = usual_protocol(port);
  if (const ConnectionDecision known = matcher_.judge_connection(*host, port); known.allowed()) {
    protocol = known.protocol;
  } else if (record.layer == "tls" || (record.layer == "http" && port != 80)) {
    protocol = Protocol::tls;
  } else if (record.layer == "tcp" && record.verdict == "allow") {
    protocol = Protocol::tcp;
  }
  return Key{Kind::host, std::move(*host), port, protocol};
}

bool Suggester::is_allowed(const AuditRecord& record, const Key& key) const {
  if (key.kind == Kind::host && record.verdict == "allow" && unseen_conditions_.contains(record.rule))
    return true;
  Decision decision;
  if (key.kind == Kind::host) {
    decision = record.method.empty()
                   ? static_cast<const Decision&>(matcher_.judge_connection(key.name, key.port))
                   : matcher_.judge_request(key.name, key.port, record.method, record.path);
  } else {
    const Cidr address = Cidr::parse(key.name).value();
    decision = key.kind == Kind::inbound
                   ? matcher_.judge_inbound(address, key.port)
                   : matcher_.judge_address(address, key.port,
                                            key.protocol == Protocol::udp ? Transport::udp : Transport::tcp);
  }
  // No later rule can undo `deny`.
  return decision.allowed() || decision.reason == Reason::denied_by_rule;
}

void Suggester::take_lookup(const AuditRecord& record) {
  if (lookups_.contains(record.host)) return;
  const auto host = normalize_host(record.host);
  if (!host || matcher_.judge_name(*host).reason != Reason::host_not_allowed) return;
  if (lookups_.size() < kMostDestinations) {
    lookups_.insert(*host);
  } else {
    ++left_["lookups past the limit of 5,000 names: filter the log, or write a wildcard"];
  }
}

void Suggester::take_request(const AuditRecord& record, Need& need) {
  if (record.status == 101) need.websocket = true;
  const auto git = record.path.ends_with("-pack")
                       ? read_git_request(record.method, record.path, "", LfsOperation::unread)
                       : std::nullopt;
  if (git && RequestPath(git->repository).has_one_reading() && !git->repository.ends_with('/') &&
      !git->repository.ends_with(".git") && is_made_of(git->repository, "/._-", true) &&
      need.fetch.size() + need.push.size() < kMostInList) {
    return add_to(git->by_push ? need.push : need.fetch, git->repository.substr(1));
  }
  const std::string method(record.method.substr(0, 201));
  if (!is_made_of(method, "-_", false) ||
      (need.requests.size() == kMostInList && !need.requests.contains(method))) {
    need.any_request = true;
    return;
  }
  if (!need.requests.contains(method) && !need.requests.empty() && ++path_summaries_ > kMostPathSummaries) {
    ++left_["requests past the limit of 10,000 further methods: filter the log"];
    return;
  }
  need.requests[method].add(record.path);
}

// A host's port takes one protocol. Where it was seen with two, only a relay carries both.
bool Suggester::needs_relay(const Key& key) const {
  const auto was_seen_with = [&](Protocol other) {
    return other != key.protocol && needs_.contains({key.kind, key.name, key.port, other});
  };
  return key.kind == Kind::host &&
         (key.protocol == Protocol::tcp || was_seen_with(Protocol::tls) || was_seen_with(Protocol::http));
}

// It turns what the port had under another protocol into a relay.
Suggester::Need* Suggester::need_for(const Key& key) {
  if (const auto found = needs_.find(key); found != needs_.end()) return &found->second;
  for (const Protocol other : {Protocol::tls, Protocol::http, Protocol::tcp}) {
    const auto found =
        key.kind == Kind::host ? needs_.find({key.kind, key.name, key.port, other}) : needs_.end();
    if (found == needs_.end()) continue;
    auto entry = needs_.extract(found);
    entry.key().protocol = Protocol::tcp;
    entry.mapped().whole = true;
    return &needs_.insert(std::move(entry)).position->second;
  }
  return needs_.size() < kMostDestinations ? &needs_[key] : nullptr;
}

void Suggester::take(const AuditRecord& record) {
  if (!record.is_flow()) return;
  const bool refused = record.verdict == "deny";
  // Its detail has the line that admits the name.
  if (refused && record.reason == "possible-login") return leave(record, record.detail);
  if (refused && !lacks_a_rule(record)) return leave(record, hint_for_reason(record.reason));
  if (record.layer == "dns") return take_lookup(record);
  // A connection that was inspected and carried no request.
  if (record.action == "inspect" && record.method.empty()) return;
  const std::optional<Key> key = key_of(record);
  if (!key) {
    if (record.verdict != "allow") leave(record, "no rule is suggested for this");
    return;
  }
  if (is_allowed(record, *key)) return;
  if (needs_relay(*key) &&
      relay_denials_.judge_connection(key->name, key->port).reason == Reason::denied_by_rule) {
    return leave(record, "deny lists requests to this host, and a tcp rule could not see them");
  }
  Need* const found = need_for(*key);
  if (found == nullptr) {
    ++left_["flows past the limit of 5,000 destinations: filter the log, or write a wildcard"];
    return;
  }
  Need& need = *found;
  add_up(need.count, record.occurrences());
  add_up(need.bytes_out, record.bytes_out);
  need.refused = need.refused || refused;
  for (const std::string_view credential : record.credentials) add_to(need.credentials, credential);
  if (key->kind != Kind::host) return;
  record.method.empty() ? void(need.whole = true) : take_request(record, need);
  // The kernel's records have the address that the resolver made up.
  const auto address = record.layer == "kernel" ? std::nullopt : Address::parse(record.address);
  if (address && reach_of(Cidr::of(*address)) == Reach::local && (refused || record.verdict == "allow"))
    add_to(need.private_addresses, address->text());
}

}  // namespace postern
