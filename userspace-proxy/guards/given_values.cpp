#include "userspace-proxy/guards/given_values.hpp"

#include <fmt/format.h>

#include <optional>

#include "common/policy/requests/logins.hpp"
#include "common/sha256.hpp"
#include "userspace-proxy/guards/request_text.hpp"
#include "userspace-proxy/http/fields.hpp"

namespace postern::proxy {
namespace {

struct Cookie {
  std::string_view name;
  std::string_view value;
};

// Some clients send a value back without its quotes. A pair with no "=" is all value.
Cookie read_cookie(std::string_view pair) {
  const std::size_t equals = pair.find('=');
  std::string_view value = trim_blanks(pair.substr(equals + 1));
  if (value.size() >= 2 && value.starts_with('"') && value.ends_with('"'))
    value = value.substr(1, value.size() - 2);
  return {equals == std::string_view::npos ? "" : trim_blanks(pair.substr(0, equals)), value};
}

std::string digest_of(const Destination& origin, std::string_view kind, std::string_view name,
                      std::string_view value) {
  return sha256_hex(
      fmt::format("{}:{} {} {} {}{}", origin.host, origin.dialled.port, kind, name.size(), name, value));
}

std::string digest_of(const Destination& origin, const Cookie& cookie) {
  return digest_of(origin, "cookie", cookie.name, cookie.value);
}

// Clients differ in what they escape when they follow a redirect.
std::string digest_of(const Destination& origin, const QueryParameter& parameter) {
  return digest_of(origin, "parameter", decode_query_text(parameter.name),
                   decode_query_text(parameter.value));
}

std::string_view location_of(const Head& reply) {
  return reply.status / 100 == 3 ? value_of(reply.fields, "location") : std::string_view();
}

// Without its question mark; empty unless the redirect stays on the origin's host.
std::string_view own_redirect_query(const Destination& origin, const Head& reply) {
  std::string_view url = location_of(reply);
  url = url.substr(0, url.find('#'));
  const std::string_view host = host_of_url(url);
  const std::size_t mark = url.find('?');
  if (mark == std::string_view::npos || (!host.empty() && !equal_ignoring_case(host, origin.host))) return {};
  return url.substr(mark + 1);
}

}  // namespace

bool GivenValues::gives_any(const Head& reply) {
  return !value_of(reply.fields, "set-cookie").empty() || !location_of(reply).empty();
}

void GivenValues::learn(const Destination& origin, const Head& request, const Fields& withheld,
                        const Head& reply) {
  std::optional<RequestText> sent;
  std::size_t room = kMaxGivenInReply;
  const auto remember = [&](const auto& given) {
    if (room == 0) return;
    --room;
    const std::string digest = digest_of(origin, given);
    if (digests_.find(digest) != nullptr) return;
    if (!sent) sent.emplace(request, withheld);
    if (!sent->holds(given.value)) digests_.put(digest, true);
  };
  for (std::string_view query = own_redirect_query(origin, reply); !query.empty();) {
    const QueryParameter parameter = take_query_parameter(query, "&;");
    if (parameter_login(parameter.name) != Login::never) remember(parameter);
  }
  for (const auto& [name, value] : reply.fields) {
    if (equal_ignoring_case(name, "set-cookie")) remember(read_cookie(value.substr(0, value.find(';'))));
  }
}

bool GivenValues::has_cookie(const Destination& origin, std::string_view pair) {
  return digests_.find(digest_of(origin, read_cookie(pair))) != nullptr;
}

bool GivenValues::has_parameter(const Destination& origin, const QueryParameter& parameter) {
  return digests_.find(digest_of(origin, parameter)) != nullptr;
}

}  // namespace postern::proxy
