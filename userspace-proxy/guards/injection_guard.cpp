#include "userspace-proxy/guards/injection_guard.hpp"

#include <cstring>
#include <utility>

#include "userspace-proxy/http/routing.hpp"

namespace postern::proxy {
namespace {

// The name as it was judged; with the port if the client gave it, since a signature may cover that.
std::string authority_for(const Head& request, const Destination& destination) {
  const bool with_port = destination.dialled.port != destination.default_port() ||
                         request.host.value_or(request.authority).find(':') != std::string_view::npos;
  return with_port ? destination.host + ':' + std::to_string(destination.dialled.port) : destination.host;
}

// The query with the rule's credentials at its end.
Secret injected_query(std::string_view query, const RuleInjections& injections) {
  std::string text(query);
  std::size_t size = text.size();
  for (const InjectedField& added : injections.parameters)
    size += added.name.size() + added.value.reveal().size() + 2;
  text.reserve(size);
  for (const InjectedField& added : injections.parameters) {
    if (text != "?") text += text.empty() ? '?' : '&';
    text.append(added.name).append("=").append(added.value.reveal());
  }
  Secret result(text);
  ::explicit_bzero(text.data(), text.size());
  return result;
}

}  // namespace

std::optional<Fault> InjectionGuard::send_head(Head& request) {
  const RuleInjections& injections = context().injections();
  context().credentials = injections.credentials;
  const Secret query = injected_query(request.query, injections);
  const std::string_view own_query = std::exchange(request.query, query.reveal());
  const std::size_t own_fields = request.fields.size();
  for (const InjectedField& field : injections.fields)
    request.fields.push_back({field.name, field.value.reveal()});
  const std::string authority = authority_for(request, context().destination);
  const std::string_view own_authority = std::exchange(request.authority, authority);
  std::optional<Fault> fault;
  {
    const Readdressed readdressed(request, *context().rule);
    fault = Guard::send_head(request);
  }
  request.authority = own_authority;
  request.query = own_query;
  request.fields.resize(own_fields);
  return fault;
}

}  // namespace postern::proxy
