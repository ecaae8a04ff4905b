#include "userspace-proxy/pipeline/request_rules.hpp"

#include <algorithm>
#include <charconv>
#include <chrono>

#include "common/policy/host.hpp"
#include "userspace-proxy/http/fields.hpp"
#include "userspace-proxy/http/method_override.hpp"

namespace postern::proxy {
namespace {

constexpr std::size_t kMaxOverrides = 8;

std::optional<Fault> check_authority(std::string_view authority, const Destination& destination) {
  const std::string_view name = authority.substr(0, authority.find(':'));
  const std::string_view digits = authority.substr(std::min(name.size() + 1, authority.size()));
  std::uint16_t port = destination.default_port();
  if (!digits.empty()) {
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), port);
    if (error != std::errc{} || end != digits.end())
      return Fault{Reason::host_mismatch, "the port is malformed"};
  }
  if (name == destination.host && port == destination.dialled.port) return std::nullopt;
  const auto host = normalize_host(name);
  if (!host) return Fault{Reason::host_mismatch, "the request does not name a valid host"};
  if (host == destination.host && port == destination.dialled.port) return std::nullopt;
  return Fault{Reason::host_mismatch, "the request named " + *host + ':' + std::to_string(port)};
}

bool is_never_relayed(std::string_view method) {
  return is_one_of(method, {"CONNECT", "TRACE", "TRACK"});
}

std::optional<Fault> check_credential(const InjectedField& field) {
  if (field.value.empty()) return Fault{Reason::credential_unavailable, field.credential + " is missing"};
  if (field.expiry && *field.expiry <= std::chrono::system_clock::now())
    return Fault{Reason::credential_unavailable, field.credential + " has expired"};
  return std::nullopt;
}

}  // namespace

std::optional<Fault> check_request(const Head& request, const Destination& destination) {
  if (is_never_relayed(request.method)) {
    return Fault{Reason::unsupported_request, std::string(request.method) + " is never relayed"};
  }
  if (!request.scheme.empty() &&
      !equal_ignoring_case(request.scheme, destination.protocol == Protocol::tls ? "https" : "http")) {
    return Fault{Reason::host_mismatch, "the request's URL has another scheme than its connection"};
  }
  if (!request.authority.empty()) {
    if (auto fault = check_authority(request.authority, destination)) return fault;
  }
  return request.host ? check_authority(*request.host, destination) : std::nullopt;
}

RequestDecision judge_request(const Matcher& matcher, const Destination& destination, const Head& request,
                              const BodyFacts& body) {
  const std::uint16_t port = destination.dialled.port;
  const auto as = [&](std::string_view method) {
    return matcher.judge_request(destination.host, port, method, request.path, request.query, body);
  };
  const RequestDecision decision = as(request.method);
  if (!decision.allowed()) return decision;
  const std::vector<std::string> methods = overriding_methods(request);
  // A guard reads a request by its real method.
  if (decision.api != Api::none && !methods.empty()) return {{Reason::method_override, decision.rule_name}};
  const auto gets_round = [&](const std::string& method) {
    if (is_token(method)) return is_never_relayed(method) || as(method).rule != decision.rule;
    // There is no telling which method an origin makes of it.
    return matcher.method_matters(destination.host, port, request.method, request.path, request.query);
  };
  if (methods.size() > kMaxOverrides || std::ranges::any_of(methods, gets_round)) {
    return {{Reason::method_override, decision.rule_name}};
  }
  return decision;
}

bool can_be_sent_twice(const Head& request) {
  return !request.has_body && is_idempotent(request.method);
}

std::optional<Fault> check_credentials(const RuleInjections& injections) {
  for (const auto* list : {&injections.fields, &injections.parameters}) {
    for (const InjectedField& field : *list) {
      if (auto fault = check_credential(field)) return fault;
    }
  }
  if (injections.in_path) {
    if (auto fault = check_credential(*injections.in_path)) return fault;
  }
  if (!injections.signing) return std::nullopt;
  const InjectedField& keys = injections.signing->keys;
  if (auto fault = check_credential(keys)) return fault;
  if (injections.signing->parsed) return std::nullopt;
  return Fault{Reason::credential_unavailable,
               keys.credential + " is not ACCESS_KEY_ID:SECRET_ACCESS_KEY[:SESSION_TOKEN]"};
}

}  // namespace postern::proxy
