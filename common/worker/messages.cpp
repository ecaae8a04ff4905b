// A configuration is a line of JSON, then the byte strings whose lengths it gives, in a fixed order. So no
// secret passes through the JSON library, which wipes nothing.
#include "common/worker/messages.hpp"

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <initializer_list>
#include <limits>

#include "common/error.hpp"
#include "common/policy/policy_json.hpp"

namespace postern {
namespace {

namespace json = boost::json;
using std::chrono::system_clock;

json::value parse(std::string_view text) {
  json::error_code error;
  json::parse_options options;
  options.allow_invalid_utf8 = true;
  json::value value = json::parse(text, error, {}, options);
  if (error) throw Error("a message is not JSON: {}", error.message());
  return value;
}

template <typename Value>
const Value& require(const Value* value, std::string_view kind) {
  if (value == nullptr) throw Error("a message has something else where {} belongs", kind);
  return *value;
}

const json::object& exactly(const json::value& value, std::initializer_list<std::string_view> names,
                            std::initializer_list<std::string_view> optional = {}) {
  const json::object& object = require(value.if_object(), "an object");
  for (const auto& field : object) {
    const std::string_view key = field.key();
    if (std::ranges::count(names, key) + std::ranges::count(optional, key) == 0) {
      throw Error("a message has the field \"{}\", which this version does not know", printable(key));
    }
  }
  for (const std::string_view name : names) {
    if (!object.contains(name)) throw Error("a message lacks the field \"{}\"", name);
  }
  return object;
}

template <typename Number>
Number number(const json::value& value) {
  json::error_code error;
  const auto result = value.to_number<Number>(error);
  if (error || value.is_double()) throw Error("a message has a number that is out of range");
  return result;
}

std::string_view text(const json::value& value) {
  return require(value.if_string(), "text");
}

template <typename Item>
Item item(const json::value& value) {
  std::optional<Item> result;
  if constexpr (std::is_same_v<Item, Endpoint>) {
    result = Endpoint::parse(text(value), 0);
  } else {
    result = Item::parse(text(value));
  }
  if (!result) throw Error("a message has the bad address \"{}\"", printable(text(value)));
  return *result;
}

template <typename Item>
std::vector<Item> items(const json::value& value) {
  std::vector<Item> result;
  for (const json::value& element : require(value.if_array(), "a list"))
    result.push_back(item<Item>(element));
  return result;
}

template <typename Item>
json::array texts(const std::vector<Item>& list) {
  json::array result;
  for (const Item& element : list) result.emplace_back(element.text());
  return result;
}

std::string_view take(std::string_view& rest, const json::value& length) {
  const auto size = number<std::size_t>(length);
  if (size > rest.size()) throw Error("a message is cut short");
  const std::string_view taken = rest.substr(0, size);
  rest.remove_prefix(size);
  return taken;
}

Secret join(const std::vector<std::string_view>& parts) {
  std::size_t size = 0;
  for (const std::string_view part : parts) size += part.size();
  std::string joined;
  joined.reserve(size);
  for (const std::string_view part : parts) joined += part;
  Secret result(joined);
  ::explicit_bzero(joined.data(), joined.size());
  return result;
}

json::object limits_to_json(const Limits& limits) {
  return {{"connections", limits.connections},
          {"streams", limits.streams},
          {"headerBytes", limits.header_bytes},
          {"handshakeSeconds", limits.handshake_seconds},
          {"names", limits.names},
          {"events", limits.events},
          {"memoryMiB", limits.memory_mib}};
}

Limits limits_from_json(const json::value& value) {
  const json::object& object = exactly(
      value, {"connections", "streams", "headerBytes", "handshakeSeconds", "names", "events", "memoryMiB"});
  const auto field = [&](std::string_view name) { return number<std::uint32_t>(object.at(name)); };
  const Limits limits{.connections = field("connections"),
                      .streams = field("streams"),
                      .header_bytes = field("headerBytes"),
                      .handshake_seconds = field("handshakeSeconds"),
                      .names = field("names"),
                      .events = field("events"),
                      .memory_mib = field("memoryMiB")};
  if (limits.names > kMostNames)
    throw Error("limits.names is {}, and the most is {}", limits.names, kMostNames);
  return limits;
}

json::object resolver_to_json(const ResolverSettings& resolver) {
  json::object hosts;
  for (const auto& [name, addresses] : resolver.hosts) hosts[name] = texts(addresses);
  json::object object{{"servers", texts(resolver.servers)}, {"hosts", std::move(hosts)}};
  if (!resolver.search.empty())
    object["search"] = json::array(resolver.search.begin(), resolver.search.end());
  return object;
}

ResolverSettings resolver_from_json(const json::value& value) {
  const bool searches = value.is_object() && value.get_object().contains("search");
  const json::object& object =
      searches ? exactly(value, {"servers", "hosts", "search"}) : exactly(value, {"servers", "hosts"});
  ResolverSettings resolver{.servers = items<Endpoint>(object.at("servers"))};
  if (searches) {
    for (const json::value& domain : require(object.at("search").if_array(), "a list"))
      resolver.search.emplace_back(text(domain));
  }
  for (const auto& host : require(object.at("hosts").if_object(), "an object")) {
    resolver.hosts.emplace(host.key(), items<Address>(host.value()));
  }
  return resolver;
}

std::map<std::string, CredentialValue> credentials_from_json(const json::value& value,
                                                             std::string_view& rest) {
  std::map<std::string, CredentialValue> credentials;
  for (const json::value& element : require(value.if_array(), "a list")) {
    const bool on_demand = require(element.if_object(), "an object").contains("onDemand");
    const json::object& object = on_demand ? exactly(element, {"name", "bytes", "expiryNs", "onDemand"})
                                           : exactly(element, {"name", "bytes", "expiryNs"});
    CredentialValue credential{.value = Secret(take(rest, object.at("bytes"))), .on_demand = on_demand};
    if (const json::value& expiry = object.at("expiryNs"); !expiry.is_null()) {
      credential.expiry = system_clock::time_point(std::chrono::nanoseconds(number<std::int64_t>(expiry)));
    }
    credentials.insert_or_assign(std::string(text(object.at("name"))), std::move(credential));
  }
  return credentials;
}

json::object proxy_to_json(const ParentProxy& proxy) {
  return {{"host", proxy.host},
          {"port", proxy.port},
          {"secure", proxy.secure},
          {"loginBytes", proxy.login.reveal().size()},
          {"exceptHosts", json::array(proxy.except_hosts.begin(), proxy.except_hosts.end())},
          {"exceptRanges", texts(proxy.except_ranges)}};
}

ParentProxy proxy_from_json(const json::value& value, std::string_view& rest) {
  const json::object& object =
      exactly(value, {"host", "port", "secure", "loginBytes", "exceptHosts", "exceptRanges"});
  ParentProxy proxy{.host = std::string(text(object.at("host"))),
                    .port = number<std::uint16_t>(object.at("port")),
                    .secure = require(object.at("secure").if_bool(), "true or false"),
                    .login = Secret(take(rest, object.at("loginBytes"))),
                    .except_ranges = items<Cidr>(object.at("exceptRanges"))};
  for (const json::value& host : require(object.at("exceptHosts").if_array(), "a list"))
    proxy.except_hosts.emplace_back(text(host));
  return proxy;
}

}  // namespace

std::string encode(const Spawn& spawn) {
  return json::serialize(
      json::object{{"sandbox", spawn.sandbox}, {"lane", spawn.lane}, {"memoryMiB", spawn.memory_mib}});
}

Spawn decode_spawn(std::string_view body) {
  const json::value value = parse(body);
  const json::object& object = exactly(value, {"sandbox", "lane", "memoryMiB"});
  return {.sandbox = number<std::uint64_t>(object.at("sandbox")),
          .lane = number<std::uint32_t>(object.at("lane")),
          .memory_mib = number<std::uint32_t>(object.at("memoryMiB"))};
}

Secret encode(const Configuration& configuration) {
  std::vector<std::string_view> parts{{},
                                      configuration.authority_certificate,
                                      configuration.authority_key.reveal(),
                                      configuration.upstream_authorities};
  json::array credentials;
  for (const auto& [name, credential] : configuration.credentials) {
    json::value expiry;
    if (credential.expiry) expiry = std::chrono::nanoseconds(credential.expiry->time_since_epoch()).count();
    parts.push_back(credential.value.reveal());
    credentials.push_back(json::object{{"name", name}, {"bytes", parts.back().size()}, {"expiryNs", expiry}});
    if (credential.on_demand) credentials.back().get_object()["onDemand"] = true;
  }
  json::object object{{"policy", policy_to_json(configuration.policy)},
                      {"authorityCertificateBytes", parts[1].size()},
                      {"authorityKeyBytes", parts[2].size()},
                      {"upstreamAuthoritiesBytes", parts[3].size()},
                      {"credentials", std::move(credentials)},
                      {"resolver", resolver_to_json(configuration.resolver)},
                      {"allowAddresses", texts(configuration.allow_addresses)},
                      {"syntheticV4", configuration.synthetic.v4.text()},
                      {"syntheticV6", configuration.synthetic.v6.text()},
                      {"answerV6", configuration.answer_v6},
                      {"relayAddresses", configuration.relay_addresses},
                      {"ending", configuration.ending},
                      {"limits", limits_to_json(configuration.limits)}};
  if (configuration.proxy) {
    object["proxy"] = proxy_to_json(*configuration.proxy);
    parts.push_back(configuration.proxy->login.reveal());
  }
  const std::string line = json::serialize(object) + '\n';
  parts[0] = line;
  return join(parts);
}

Configuration decode_configuration(std::string_view body) {
  const std::size_t line_end = body.find('\n');
  if (line_end == std::string_view::npos) throw Error("a message is cut short");
  const json::value value = parse(body.substr(0, line_end));
  const json::object& object =
      exactly(value,
              {"policy", "authorityCertificateBytes", "authorityKeyBytes", "upstreamAuthoritiesBytes",
               "credentials", "resolver", "allowAddresses", "syntheticV4", "syntheticV6", "answerV6",
               "relayAddresses", "ending", "limits"},
              {"proxy"});
  std::string_view rest = body.substr(line_end + 1);
  Configuration configuration;
  configuration.policy = policy_from_json(object.at("policy"));
  configuration.authority_certificate = take(rest, object.at("authorityCertificateBytes"));
  configuration.authority_key = Secret(take(rest, object.at("authorityKeyBytes")));
  configuration.upstream_authorities = take(rest, object.at("upstreamAuthoritiesBytes"));
  configuration.credentials = credentials_from_json(object.at("credentials"), rest);
  if (const json::value* proxy = object.if_contains("proxy"))
    configuration.proxy = proxy_from_json(*proxy, rest);
  if (!rest.empty()) throw Error("a message has {} bytes too many", rest.size());
  configuration.resolver = resolver_from_json(object.at("resolver"));
  configuration.allow_addresses = items<Cidr>(object.at("allowAddresses"));
  configuration.synthetic = {item<Cidr>(object.at("syntheticV4")), item<Cidr>(object.at("syntheticV6"))};
  configuration.answer_v6 = require(object.at("answerV6").if_bool(), "true or false");
  configuration.relay_addresses = require(object.at("relayAddresses").if_bool(), "true or false");
  configuration.ending = require(object.at("ending").if_bool(), "true or false");
  configuration.limits = limits_from_json(object.at("limits"));
  return configuration;
}

}  // namespace postern
