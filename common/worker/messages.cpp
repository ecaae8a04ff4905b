// A configuration is a line of JSON, then the byte strings whose lengths it gives, in a fixed order. So no
// secret passes through the JSON library, which wipes nothing.
//
// A worker outlives its agent, so a field that a release has written keeps its name, and a new one is
// `added`. A worker refuses a field that it does not know.
#include "common/worker/messages.hpp"

#include "common/json_codec.hpp"
#include "common/worker/limits_json.hpp"

namespace postern {

void json_fields(ResolverSettings& resolver, auto& visit) {
  using enum Presence;
  auto& [servers, hosts, search] = resolver;
  visit("servers", servers, required), visit("hosts", hosts, required), visit("search", search, added);
}

namespace {

// Each `Line` type is what the line of JSON says of its subject: a length stands for each byte string.
struct CredentialLine {
  std::string name;
  std::size_t bytes = 0;
  std::optional<std::int64_t> expiry_ns;
  bool on_demand = false;
};

void json_fields(CredentialLine& line, auto& visit) {
  using enum Presence;
  visit("name", line.name, required), visit("bytes", line.bytes, required);
  visit("expiryNs", line.expiry_ns, required), visit("onDemand", line.on_demand, added);
}

struct ProxyLine {
  ParentProxy proxy;
  std::size_t login_bytes = 0;
};

void json_fields(ProxyLine& line, auto& visit) {
  using enum Presence;
  auto& [host, port, secure, login, except_hosts, except_ranges, resolves] = line.proxy;
  visit("host", host, required), visit("port", port, required), visit("secure", secure, required);
  visit("loginBytes", line.login_bytes, required), visit("exceptHosts", except_hosts, required);
  visit("exceptRanges", except_ranges, required), visit("resolves", resolves, added);
}

struct ConfigurationLine {
  Configuration configuration;
  std::size_t certificate_bytes = 0;
  std::size_t key_bytes = 0;
  std::size_t upstream_bytes = 0;
  std::vector<CredentialLine> credentials;
  std::optional<ProxyLine> proxy;
};

void json_fields(ConfigurationLine& line, auto& visit) {
  using enum Presence;
  auto& [policy, credentials, certificate, key, upstream, resolver, allow_addresses, synthetic, answer_v6,
         relay_addresses, ending, limits, proxy, local_addresses, sandbox_name] = line.configuration;
  visit("policy", policy, required), visit("authorityCertificateBytes", line.certificate_bytes, required);
  visit("authorityKeyBytes", line.key_bytes, required);
  visit("upstreamAuthoritiesBytes", line.upstream_bytes, required);
  visit("credentials", line.credentials, required), visit("resolver", resolver, required);
  visit("allowAddresses", allow_addresses, required), visit("syntheticV4", synthetic.v4, required);
  visit("syntheticV6", synthetic.v6, required), visit("answerV6", answer_v6, required);
  visit("relayAddresses", relay_addresses, required), visit("ending", ending, required);
  visit("limits", limits, required), visit("proxy", line.proxy);
  visit("localAddresses", local_addresses, added), visit("sandboxName", sandbox_name, added);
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

}  // namespace

Secret encode(const Configuration& configuration) {
  std::vector<std::string_view> parts(1);
  const auto append = [&](std::string_view bytes) { return parts.emplace_back(bytes).size(); };
  ConfigurationLine line{.configuration = configuration,
                         .certificate_bytes = append(configuration.authority_certificate),
                         .key_bytes = append(configuration.authority_key.reveal()),
                         .upstream_bytes = append(configuration.upstream_authorities)};
  for (const auto& [name, credential] : configuration.credentials) {
    const auto& [value, expiry, on_demand] = credential;
    line.credentials.push_back({.name = name, .bytes = append(value.reveal()), .on_demand = on_demand});
    if (expiry)
      line.credentials.back().expiry_ns = std::chrono::nanoseconds(expiry->time_since_epoch()).count();
  }
  if (configuration.proxy) line.proxy = {*configuration.proxy, append(configuration.proxy->login.reveal())};
  const std::string text = encode_json(line) + '\n';
  parts[0] = text;
  return join(parts);
}

Configuration decode_configuration(std::string_view body) {
  const auto take = [&](std::size_t size) {
    if (size > body.size()) throw Error("a message is cut short");
    return std::exchange(body, body.substr(size)).substr(0, size);
  };
  auto line = decode_json<ConfigurationLine>(take(body.find('\n')));
  take(1);
  Configuration configuration = std::move(line.configuration);
  configuration.authority_certificate = take(line.certificate_bytes);
  configuration.authority_key = Secret(take(line.key_bytes));
  configuration.upstream_authorities = take(line.upstream_bytes);
  for (const auto& [name, bytes, expiry_ns, on_demand] : line.credentials) {
    CredentialValue& credential = configuration.credentials[name];
    credential = {.value = Secret(take(bytes)), .on_demand = on_demand};
    if (expiry_ns) credential.expiry.emplace(std::chrono::nanoseconds(*expiry_ns));
  }
  if (line.proxy) {
    configuration.proxy = std::move(line.proxy->proxy);
    configuration.proxy->login = Secret(take(line.proxy->login_bytes));
  }
  if (!body.empty()) throw Error("a message has {} bytes too many", body.size());
  if (configuration.limits.names > kMaxNames)
    throw Error("limits.names is {}, and the most is {}", configuration.limits.names, kMaxNames);
  return configuration;
}

}  // namespace postern
