#include "userspace-proxy/http/request_rules.hpp"

#include <algorithm>
#include <charconv>

#include "common/policy/host.hpp"

namespace postern::proxy {
namespace {

std::uint16_t default_port(const Destination& destination) {
  return destination.protocol == Protocol::tls ? 443 : 80;
}

std::optional<Fault> check_authority(std::string_view authority, const Destination& destination) {
  const std::string_view name = authority.substr(0, authority.find(':'));
  const std::string_view digits = authority.substr(std::min(name.size() + 1, authority.size()));
  std::uint16_t port = default_port(destination);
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

// CGI and its heirs read '_' and '-' alike.
bool reads_as(std::string_view name, std::string_view injected) {
  const auto fold = [](char c) {
    if (c == '_') return '-';
    return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  };
  return std::ranges::equal(name, injected, {}, fold, fold);
}

}  // namespace

std::optional<Fault> check_request(const Head& request, const Destination& destination) {
  for (const std::string_view method : {"CONNECT", "TRACE", "TRACK"}) {
    if (equal_ignoring_case(request.method, method)) {
      return Fault{Reason::unsupported_request, std::string(method) + " is never relayed"};
    }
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

std::string authority_for(const Head& request, const Destination& destination) {
  const bool with_port = destination.dialled.port != default_port(destination) ||
                         request.host.value_or(request.authority).find(':') != std::string_view::npos;
  return with_port ? destination.host + ':' + std::to_string(destination.dialled.port) : destination.host;
}

bool can_be_sent_twice(const Head& request) {
  const std::string_view method = request.method;
  return !request.has_body && (method == "GET" || method == "HEAD" || method == "OPTIONS" ||
                               method == "PUT" || method == "DELETE");
}

std::optional<Fault> check_credentials(const RuleInjections& injections,
                                       std::chrono::system_clock::time_point now) {
  for (const InjectedField& field : injections.fields) {
    if (field.value.empty()) return Fault{Reason::credential_unavailable, field.credential + " is missing"};
    if (field.expiry && *field.expiry <= now) {
      return Fault{Reason::credential_unavailable, field.credential + " has expired"};
    }
  }
  return std::nullopt;
}

void drop_rivals(Fields& fields, const RuleInjections& injections) {
  for (const InjectedField& injected : injections.fields) {
    std::erase_if(fields, [&](const Field& field) { return reads_as(field.name, injected.name); });
  }
}

}  // namespace postern::proxy
