#include "userspace-proxy/llm/route.hpp"

#include <algorithm>

#include "common/policy/requests/query.hpp"
#include "userspace-proxy/body/representation.hpp"
#include "userspace-proxy/http/fields.hpp"
#include "userspace-proxy/http/method_override.hpp"
#include "userspace-proxy/json/view.hpp"
#include "userspace-proxy/llm/gateways.hpp"
#include "userspace-proxy/llm/inspection.hpp"

namespace postern::proxy::llm {
namespace {

bool only_reads_or_cancels(const Head& request) {
  if (request.has_body) return false;
  if (request.method == "GET" || request.method == "HEAD") return true;
  std::string_view path = request.path;
  if (request.method != "POST" || !path.ends_with("/cancel") || !RequestPath(path).has_one_reading())
    return false;
  path = path.substr(0, path.rfind('/'));
  path = path.substr(0, path.rfind('/'));
  return path.ends_with("/responses") || path.ends_with("/v1/messages/batches");
}

// Azure and LiteLLM take the model from here, whatever the body says. To LiteLLM, a second mark is part of
// the name.
std::string_view deployment_in(std::string_view prefix) {
  const std::size_t mark = std::min(prefix.find("/deployments/"), prefix.find("/engines/"));
  return mark == std::string_view::npos ? "" : prefix.substr(prefix.find('/', mark + 1) + 1);
}

// On a cloud's own route, a model's name is one segment, in which an ARN's slashes are escaped. Removes it
// from the prefix. Empty if a server could find another name there.
std::string take_model(std::string_view& prefix, std::string_view mark) {
  const std::size_t start = prefix.find(mark) + mark.size();
  const std::string_view sent = prefix.substr(start);
  prefix = prefix.substr(0, start);
  std::string name = decode_query_text(sent);
  const bool is_plain = sent.find('/') == std::string_view::npos && is_one_model(name) &&
                        ('/' + name).find(mark) == std::string::npos;
  return is_plain ? name : "";
}

// Another family could ignore `system`. The ARN of a profile does not tell the family, so `models` must vouch
// for it.
bool takes_messages(std::string_view model, const ModelGuard& guard) {
  const auto has = [model](std::string_view part) { return model.find(part) != std::string_view::npos; };
  return has("claude") ||
         (!guard.models.empty() && (has(":application-inference-profile/") || has(":provisioned-model/")));
}

// Google's other forms of a reply cannot be metered.
bool asks_for_json(const QueryParameter& parameter) {
  return is_one_of(parameter.name, {"alt", "$alt", "%24alt"}) &&
         is_one_of(decode_query_text(parameter.value), {"sse", "json", "json;enum-encoding=int"});
}

bool is_injected(const EgressRule& rule, std::string_view name) {
  return std::ranges::any_of(rule.inject,
                             [&](const Injection& entry) { return equal_ignoring_case(entry.name, name); });
}

// A gateway may take a call's model, or another origin, from the query.
std::optional<Fault> check_query(const Head& request, const EgressRule& rule) {
  for (std::string_view query = request.query.substr(request.query.empty() ? 0 : 1); !query.empty();) {
    const QueryParameter parameter = take_query_parameter(query, "&;");
    const std::string_view name = parameter.name;
    if (is_one_of(name, {"", "beta", "api-version"}) || asks_for_json(parameter) || is_injected(rule, name) ||
        lists(*rule.llm, name))
      continue;
    return Fault{Reason::provider_fetch,
                 "the query has the unknown parameter " + std::string(name.substr(0, 64))};
  }
  return std::nullopt;
}

std::optional<Fault> check_gateway_headers(const Head& request, const EgressRule& rule) {
  for (const Field& field : request.fields) {
    if (is_gateway_header(field.name) && !is_injected(rule, field.name) &&
        !lists(*rule.llm, "gateway_headers") && !lists(*rule.llm, without_case(field.name))) {
      return Fault{Reason::provider_fetch,
                   "the header " + std::string(field.name.substr(0, 64)) + " needs gateway_headers"};
    }
  }
  return std::nullopt;
}

}  // namespace

bool lists(const ModelGuard& guard, std::string_view feature) {
  return std::ranges::find(guard.allow, feature) != guard.allow.end();
}

std::optional<Fault> read_route(const Head& request, const EgressRule& rule, ModelRoute& route) {
  // Other offers, such as h2c, are dropped or refused as under any rule that lists no upgrade.
  if (contains_ignoring_case(request.upgrade, "websocket") ||
      (!request.upgrade.empty() && !rule.upgrade.empty()))
    return Fault{Reason::model_route_unknown, "a WebSocket cannot be guarded: use HTTP"};
  if (!overriding_methods(request).empty())
    return Fault{Reason::model_route_unknown, "the request names a second method"};
  if (auto fault = check_gateway_headers(request, rule)) return fault;
  if (only_reads_or_cancels(request)) return std::nullopt;

  const std::string_view path = request.path;
  const auto unknown = [] {
    return Fault{Reason::model_route_unknown, "it is no model call that the guard can read"};
  };
  const auto* known =
      std::ranges::find_if(kModelEndpoints, [&](const ModelEndpoint& one) { return one.fits(path); });
  if (request.method != "POST" || known == kModelEndpoints.end() || !RequestPath(path).plain())
    return unknown();
  std::string_view prefix = path.substr(0, path.size() - known->ending.size());
  route = {.api = known->api,
           .generates = known->generates,
           .by_codex = prefix.ends_with("/backend-api/codex") ||
                       !value_of(request.fields, "x-openai-internal-codex-responses-lite").empty(),
           .deployment = std::string(deployment_in(prefix)),
           .by_invoke = known->mark == kBedrockMark && known->api == Api::messages};
  if (!known->mark.empty()) {
    if (!route.deployment.empty()) return unknown();
    route.deployment = take_model(prefix, known->mark);
    if (route.deployment.empty()) return unknown();
  }
  if (prefix.find_first_of("%;") != std::string_view::npos) return unknown();
  if (route.by_invoke && !takes_messages(route.deployment, *rule.llm)) {
    return Fault{Reason::model_route_unknown,
                 "InvokeModel is guarded for Claude, and for a profile under llm.models: use Converse"};
  }
  if (auto fault = check_query(request, rule)) return fault;
  return read_representation(request, kJsonType, Reason::model_request_unreadable, route.coding);
}

}  // namespace postern::proxy::llm
