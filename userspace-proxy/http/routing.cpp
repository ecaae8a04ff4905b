#include "userspace-proxy/http/routing.hpp"

#include <algorithm>
#include <utility>

#include "common/policy/requests/path.hpp"

namespace postern::proxy {
namespace {

// An offer to carry HTTP another way, which a client can do without. Behind it, no request would be judged.
bool carries_http(std::string_view protocol) {
  const std::string_view name = protocol.substr(0, protocol.find('/'));
  return equal_ignoring_case(name, "h2c") || equal_ignoring_case(name, "h2") ||
         equal_ignoring_case(name, "http") || equal_ignoring_case(name, "tls");
}

std::optional<Fault> settle_upgrade(Head& request, const EgressRule& rule) {
  std::optional<Fault> fault;
  for (std::string_view offers = std::exchange(request.upgrade, {}); !offers.empty();) {
    const std::string_view offer = next_element(offers);
    if (offer.empty() || carries_http(offer)) continue;
    if (request.has_body) return Fault{Reason::unsupported_request, "an upgrade cannot have a body"};
    const auto is_offer = [&](std::string_view listed) { return equal_ignoring_case(listed, offer); };
    if (std::ranges::any_of(rule.upgrade, is_offer)) {
      request.upgrade = offer;
      return std::nullopt;
    }
    if (!fault)
      fault = {Reason::upgrade_not_allowed, "the request asked for " + std::string(offer.substr(0, 64))};
  }
  return fault;
}

}  // namespace

std::uint16_t origin_port(const EgressRule& rule, const Destination& destination) {
  return rule.upstream ? rule.upstream->port : destination.dialled.port;
}

std::optional<Fault> check_route(Head& request, const EgressRule& rule) {
  if (rule.upstream && !rule.upstream->path_prefix.empty() &&
      (!request.path.starts_with('/') || !RequestPath(request.path).plain())) {
    return Fault{Reason::ambiguous_path, "the path could lead out of the upstream's prefix"};
  }
  return settle_upgrade(request, rule);
}

Readdressed::Readdressed(Head& request, const EgressRule& rule)
    : request_(request), own_authority_(request.authority), own_path_(request.path) {
  if (!rule.upstream) return;
  const Upstream& upstream = *rule.upstream;
  request.authority = upstream.host;
  if (upstream.port != (upstream.protocol == Protocol::tls ? 443 : 80))
    request.authority = authority_ = upstream.host + ':' + std::to_string(upstream.port);
  if (!upstream.path_prefix.empty()) request.path = path_.append(upstream.path_prefix).append(request.path);
}

Readdressed::~Readdressed() {
  request_.authority = own_authority_;
  request_.path = own_path_;
}

}  // namespace postern::proxy
