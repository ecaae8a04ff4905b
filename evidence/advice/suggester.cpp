// Takes records in. Writing the rules out is in suggested_rules.cpp.
#include "evidence/advice/suggester.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "agent/manager/audit/tally.hpp"
#include "common/policy/address_guard.hpp"
#include "common/policy/host.hpp"
#include "common/policy/learning.hpp"
#include "common/worker/flow_notes.hpp"
#include "evidence/reason_names.hpp"

namespace postern {
namespace {

constexpr std::size_t kMaxLeft = 50;
constexpr std::size_t kMaxInList = 16;

Policy enforcing(Policy policy) {
  policy.mode = Mode::enforce;
  return policy;
}

Policy denying_whole(std::vector<DenyRule> deny) {
  for (DenyRule& entry : deny) entry.http.clear();
  return {.deny = std::move(deny)};
}

Policy allowing_any_query(std::vector<EgressRule> egress) {
  for (EgressRule& rule : egress) {
    for (RequestCondition& condition : rule.http) condition.query.clear();
  }
  return {.egress = std::move(egress)};
}

bool lacks_a_rule(const AuditRecord& record) {
  const std::string_view reason = record.reason;
  return reason == "host-not-allowed" || reason == "port-not-allowed" || reason == "address-not-allowed" ||
         reason == "request-not-allowed" || reason == "git-not-allowed" || reason == "ref-not-allowed" ||
         reason == "graphql-not-allowed" || reason == "mcp-not-allowed" || reason == "inbound-not-allowed" ||
         (reason == "private-address" && record.rule.empty());
}

// Why learn mode could not inspect the connection; empty if that is not what the record says.
std::string_view obstacle_in(const AuditRecord& record) {
  if (record.layer != "tls" || !record.detail.starts_with(kNoteUnread)) return {};
  const std::string_view rest = record.detail.substr(kNoteUnread.size(), 100);
  return rest.substr(0, rest.find(';'));
}

void add_to(std::set<std::string>& list, std::string_view item) {
  if (list.size() < kMaxInList) list.emplace(item.substr(0, 200));
}

bool is_by_deny_entry(const Decision& decision) {
  return decision.reason == Reason::denied_by_rule || decision.reason == Reason::denied_quietly;
}

}  // namespace

Protocol protocol_in(const AuditRecord& record, std::uint16_t port) {
  if (record.layer == "tls" || has_note(record, kNoteTls)) return Protocol::tls;
  if (record.layer == "http")
    return port == 80 || has_note(record, kNotePlainHttp) ? Protocol::http : Protocol::tls;
  return record.layer == "tcp" && record.verdict != "deny" ? Protocol::tcp : usual_protocol(port);
}

Suggester::Suggester(const Policy& base)
    : matcher_(enforcing(base), {}),
      relay_denials_(denying_whole(base.deny), {}),
      any_query_(allowing_any_query(base.egress), {}) {
  for (const EgressRule& rule : matcher_.policy().egress) {
    if (!rule.git.empty() || rule.graphql || rule.mcp ||
        std::ranges::any_of(rule.http, [](const auto& one) { return !one.query.empty(); }))
      unseen_conditions_.insert(rule.name);
  }
}

void Suggester::leave(const AuditRecord& record, std::string_view advice) {
  const std::string rule = record.rule.empty() ? "" : fmt::format(" by {}", record.rule.substr(0, 64));
  const std::string line = fmt::format("{} ({}{}): {}", record.destination().substr(0, 260),
                                       record.reason.substr(0, 64), rule, advice.substr(0, 200));
  add_up(left_[left_.size() < kMaxLeft || left_.contains(line) ? line : "others"], record.occurrences());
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
  const ConnectionDecision known = matcher_.judge_connection(*host, port);
  const Protocol protocol = known.allowed() ? known.protocol : protocol_in(record, port);
  return Key{Kind::host, std::move(*host), port, protocol};
}

bool Suggester::is_allowed(const AuditRecord& record, const Key& key) const {
  if (key.kind == Kind::host && record.verdict == "allow" && unseen_conditions_.contains(record.rule))
    return true;
  Decision decision;
  if (key.kind == Kind::host) {
    const GitHints hints = git_hints(record);
    // A tool whose arguments a rule limits may have been refused for them.
    std::vector<Operation> operations = operations_of(record);
    for (Operation& operation : operations) operation.arguments.emplace();
    if (record.verdict != "allow" && operations.size() != record.operations.size()) return false;
    decision = record.method.empty()
                   ? static_cast<const Decision&>(matcher_.judge_connection(key.name, key.port))
                   : static_cast<const Decision&>(matcher_.judge_request(key.name, key.port, record.method,
                                                                         record.path, hints.query,
                                                                         {hints.operation, operations}));
  } else {
    const Cidr address = Cidr::parse(key.name).value();
    decision = key.kind == Kind::inbound
                   ? matcher_.judge_inbound(address, key.port)
                   : matcher_.judge_address(address, key.port,
                                            key.protocol == Protocol::udp ? Transport::udp : Transport::tcp);
  }
  // No later rule can undo `deny`.
  return decision.allowed() || is_by_deny_entry(decision);
}

// Why a rule that is added behind the policy's could not guard this request; or nothing.
std::string_view Suggester::guard_obstacle(const AuditRecord& record, const Key& key) const {
  const Api api = api_of(record);
  if (key.kind != Kind::host || api == Api::none) return {};
  const std::vector<Operation> operations = operations_of(record);
  const RequestDecision by_name =
      matcher_.judge_request(key.name, key.port, record.method, record.path, {}, {.operations = operations});
  if (by_name.api == Api::mcp && by_name.allowed())
    return "a rule limits this tool's arguments, which the log does not hold: edit that rule";
  const auto is_taken = [&](std::string_view method) {
    const RequestDecision decision = any_query_.judge_request(key.name, key.port, method, record.path);
    return decision.allowed() && decision.api != api;
  };
  if (api == Api::git ? is_taken("POST")
                      : std::ranges::any_of(
                            std::array{"GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"}, is_taken))
    return "a rule takes this path without reading its requests: write the guarded rule before that one";
  return {};
}

void Suggester::take_lookup(const AuditRecord& record) {
  const bool refused = record.verdict == "deny";
  if (const auto known = lookups_.find(record.host); known != lookups_.end()) {
    // Once it has been answered, the log shows what was dialled.
    known->second = known->second && refused;
    return;
  }
  const auto host = normalize_host(record.host);
  if (!host || matcher_.judge_name(*host).reason != Reason::host_not_allowed) return;
  if (lookups_.size() < kMaxDestinations) {
    lookups_.emplace(*host, refused);
  } else {
    ++left_["lookups past the limit of 5,000 names: filter the log, or write a wildcard"];
  }
}

void Suggester::take_connection(const AuditRecord& record, Need& need) {
  const std::string_view obstacle = obstacle_in(record);
  if (need.obstacle.empty()) need.obstacle = obstacle;
  if (record.action == "inspect") {
    if (!obstacle.empty() && need.refusers.size() < kMaxInList) need.refusers.insert(record.pid);
  } else if (record.layer != "kernel" && (record.bytes_out != 0 || record.bytes_in != 0)) {
    need.passed = true;
  } else {
    need.unseen = true;
  }
}

void Suggester::take(const AuditRecord& record) {
  if (!record.is_flow() || record.reason == "denied-quietly") return;
  const bool refused = record.verdict == "deny";
  // Its detail has the line that admits the name.
  if (refused && record.reason == "possible-login") return leave(record, record.detail);
  if (refused && !lacks_a_rule(record) && obstacle_in(record).empty())
    return leave(record, hint_for_reason(record.reason));
  if (record.layer == "dns" && !record.host.empty()) return take_lookup(record);
  const std::optional<Key> key = key_of(record);
  const bool lacks_requests = record.layer == "http" && (record.method.empty() || record.path.empty());
  if (record.count != 0 && (lacks_requests || record.port == 0)) {
    if (record.verdict != "allow" || (key && !is_allowed(record, *key)))
      leave(record, "the log has only their sum, as the sandbox was past its budget of records");
    return;
  }
  if (lacks_requests) return;
  if (!key) {
    if (record.verdict != "allow") leave(record, "no rule is suggested for this");
    return;
  }
  if (is_allowed(record, *key)) return;
  if (key->kind == Kind::host && key->protocol == Protocol::tcp &&
      is_by_deny_entry(relay_denials_.judge_connection(key->name, key->port))) {
    return leave(record, "deny lists requests to this host, and a tcp rule could not see them");
  }
  if (const std::string_view obstacle = guard_obstacle(record, *key); !obstacle.empty())
    return leave(record, obstacle);
  if (key->kind == Kind::host && record.layer == "http" && !is_read(record.method) &&
      api_of(record) == Api::none &&
      any_query_
          .judge_request(key->name, key->port, record.method, record.path, {}, {git_hints(record).operation})
          .allowed()) {
    return leave(record, "a rule limits this write's query, which the log does not hold: edit that rule");
  }
  if (needs_.size() == kMaxDestinations && !needs_.contains(*key)) {
    add_up(left_["flows past the limit of 5,000 destinations: filter the log, or write a wildcard"],
           record.occurrences());
    return;
  }

  Need& need = needs_[*key];
  if (key->kind == Kind::host && record.layer == "http") {
    if (const std::string_view obstacle = need.requests.add(record, room_); !obstacle.empty()) {
      if (need.count == 0) needs_.erase(*key);
      return leave(record, obstacle);
    }
    need.refusers.erase(record.pid);
  } else if (key->kind == Kind::host) {
    take_connection(record, need);
  }
  add_up(need.count, record.occurrences());
  add_up(need.bytes_out, record.bytes_out);
  for (const std::string_view credential : record.credentials) add_to(need.credentials, credential);
  // The kernel's records have the address that the resolver made up.
  const auto address = record.layer == "kernel" ? std::nullopt : Address::parse(record.address);
  if (address && reach_of(Cidr::of(*address)) == Reach::local && (refused || record.verdict == "allow"))
    add_to(need.private_addresses, address->text());
}

}  // namespace postern
