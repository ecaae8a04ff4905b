#include "userspace-proxy/guards/own_logins.hpp"

#include <utility>

#include "userspace-proxy/http/fields.hpp"
#include "userspace-proxy/http/method_override.hpp"

namespace postern::proxy {
namespace {

// Some frameworks route by these, in place of the path that was judged.
bool replaces_path(std::string_view name) {
  return field_name_reads_as(name, "x-original-url") || field_name_reads_as(name, "x-rewrite-url");
}

// A browser's WebSocket cannot set headers, so some APIs take a key as one of the subprotocols offered.
bool is_plain_subprotocol(std::string_view offer) {
  return !contains_ignoring_case(offer, "api-key.") && !contains_ignoring_case(offer, "bearer.");
}

bool only_reads(const Head& request) {
  return (request.method == "GET" || request.method == "HEAD") && !request.has_body &&
         overriding_methods(request).empty();
}

template <typename Drops>
void drop_and_note(Fields& fields, LoginScreen& screen, const Drops& drops) {
  std::erase_if(fields, [&](const Field& field) {
    if (!drops(field.name)) return false;
    screen.note_dropped("header", field.name);
    return true;
  });
}

}  // namespace

template <typename Keeps>
std::optional<std::string_view> OwnLogins::filter_list(const Field& field, char separator,
                                                       const Keeps& keeps) {
  std::string kept;
  bool whole = true;
  for (std::string_view list = field.value; !list.empty();) {
    const std::string_view element = next_element(list, separator);
    if (element.empty()) continue;
    if (!keeps(element)) {
      whole = false;
      continue;
    }
    if (!kept.empty()) kept += {separator, ' '};
    kept += element;
  }
  if (whole) return field.value;
  screen_.note_dropped("header", field.name);
  if (kept.empty()) return std::nullopt;
  return texts_.emplace_front(std::move(kept));
}

std::optional<std::string_view> OwnLogins::without_logins(const Field& field, const Policy& policy,
                                                          const EgressRule& rule) {
  if (equal_ignoring_case(field.name, "cookie") && !injects_header(rule, field.name))
    return filter_list(field, ';',
                       [&](std::string_view pair) { return given_.has_cookie(destination_, pair); });
  if (!screen_.passes_header(policy, rule, field.name, field.value)) return std::nullopt;
  if (equal_ignoring_case(field.name, "sec-websocket-protocol"))
    return filter_list(field, ',', is_plain_subprotocol);
  return field.value;
}

void OwnLogins::drop_logins(Head& request, const Policy& policy, const EgressRule& rule) {
  auto kept = request.fields.begin();
  for (const Field field : request.fields) {
    const std::optional<std::string_view> value = without_logins(field, policy, rule);
    if (!value || value->size() != field.value.size()) withheld_.push_back(field);
    if (value) *kept++ = {field.name, *value};
  }
  request.fields.erase(kept, request.fields.end());
  query_ = screen_.pass_query(policy, rule, request.query, [&](const QueryParameter& parameter) {
    return only_reads(request) && given_.has_parameter(destination_, parameter);
  });
}

std::optional<Fault> OwnLogins::refusal(const EgressRule& rule) const {
  if (screen_.refusal() == Reason::none) return std::nullopt;
  return Fault{screen_.refusal(), screen_.describe_refusal(rule)};
}

std::optional<Fault> OwnLogins::screen(Head& request, const Policy& policy, const EgressRule& rule) {
  drop_and_note(request.fields, screen_, replaces_path);
  if (rule.inject.empty()) {
    query_ = request.query;
    return std::nullopt;
  }
  drop_logins(request, policy, rule);
  return refusal(rule);
}

std::optional<Fault> OwnLogins::screen_trailers(Fields& trailers, const Policy& policy,
                                                const EgressRule& rule) {
  drop_and_note(trailers, screen_,
                [](std::string_view name) { return replaces_path(name) || overrides_method(name); });
  if (rule.inject.empty()) return std::nullopt;
  std::erase_if(trailers, [&](const Field& field) {
    return !screen_.passes_header(policy, rule, field.name, field.value);
  });
  return refusal(rule);
}

void OwnLogins::learn(const Head& request, const Head& reply, const Policy& policy, const EgressRule& rule) {
  if (!GivenValues::gives_any(reply) || !only_reads(request)) return;
  if (rule.inject.empty()) {
    // The sandbox's logins arrived, so the reply may hold a session of another account.
    OwnLogins trial(given_, destination_);
    Head copy = request;
    trial.drop_logins(copy, policy, {});
    if (!trial.withheld_.empty() || trial.query_ != request.query) return;
  }
  given_.learn(destination_, request, withheld_, reply);
}

std::optional<Fault> LoginGuard::send_head(Head& request) {
  sent_ = true;
  const std::string_view judged = std::exchange(request.query, logins_.query());
  auto fault = Guard::send_head(request);
  request.query = judged;
  return fault;
}

std::optional<Fault> LoginGuard::reply_head(Head& reply) {
  if (context().origin_gets_credential())
    logins_.learn(*context().request, reply, context().policy(), *context().rule);
  return Guard::reply_head(reply);
}

}  // namespace postern::proxy
