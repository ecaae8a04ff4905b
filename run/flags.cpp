#include "run/flags.hpp"

#include <algorithm>
#include <functional>
#include <limits>

#include "agent/control/proxy_reader.hpp"
#include "agent/manager/credentials/authority.hpp"
#include "common/policy/loader/compile.hpp"
#include "common/words.hpp"
#include "run/caller.hpp"

namespace postern {
namespace {

// Absent if the flag was not given. The word "none" makes it present and empty, which clears a setting.
template <typename Read, typename Item = std::invoke_result_t<Read, std::string_view>>
std::optional<std::vector<Item>> read_list(const std::vector<std::string>& arguments, const Read& read) {
  if (arguments.empty()) return std::nullopt;
  std::vector<Item> items;
  for (const std::string& argument : arguments) {
    const std::vector<std::string_view> parts = split(argument, ", ");
    if (parts.empty()) read(argument);
    for (const std::string_view part : parts) {
      if (part != "none") items.push_back(read(part));
    }
  }
  return items;
}

Cidr read_range(std::string_view text) {
  const std::optional<Cidr> range = Cidr::parse(text);
  if (!range)
    throw Error("--allow-addresses {}: give a range such as 10.0.0.0/8, with no bit set past its prefix",
                quote(text));
  return *range;
}

Endpoint read_resolver(std::string_view text) {
  const std::optional<Endpoint> resolver = Endpoint::parse(text, 53);
  if (!resolver)
    throw Error("--resolver {}: give an IP address, as ADDR, ADDR:PORT or [ADDR]:PORT", quote(text));
  return *resolver;
}

// Moves out each NAME=KINDTEXT whose text is `wanted`, and returns the texts by name.
std::map<std::string, std::string> take_sources(std::vector<std::string>& arguments, std::string_view kind,
                                                const std::function<bool(const std::string&)>& wanted) {
  std::map<std::string, std::string> texts;
  for (const std::string& argument : std::vector(arguments)) {
    const std::string start = argument.substr(0, argument.find('=') + 1);
    if (start.size() < 2 || !argument.substr(start.size()).starts_with(kind)) continue;
    const std::string name = start.substr(0, start.size() - 1);
    const std::string text = argument.substr(start.size() + kind.size());
    if (!wanted(text)) continue;
    if (std::erase_if(arguments, [&](const std::string& other) { return other.starts_with(start); }) > 1)
      throw Error("--secret {} is given twice", name);
    texts[name] = text;
  }
  return texts;
}

SuppliedSecrets read_callers_secrets(std::vector<std::string> arguments) {
  const auto is_set = [](const std::string& variable) {
    return caller_account().variable(variable).has_value();
  };
  const auto variables = take_sources(arguments, "env:", is_set);
  SuppliedSecrets supplied = read_secrets(arguments);
  for (const auto& [name, variable] : variables)
    supplied.values[name] = clean_secret(name, caller_account().variable(variable).value_or(""));
  return supplied;
}

}  // namespace

std::map<std::string, std::string> take_secret_commands(std::vector<std::string>& arguments) {
  return take_sources(arguments, "command:", [](const std::string&) { return true; });
}

Parameters read_assignments(const std::vector<std::string>& arguments, std::string_view flag) {
  Parameters assignments;
  for (const std::string& argument : arguments) {
    const std::size_t equals = argument.find('=');
    if (equals == 0 || equals == std::string::npos)
      throw Error("{} {}: give NAME=VALUE", flag, quote(argument));
    if (!assignments.emplace(argument.substr(0, equals), argument.substr(equals + 1)).second) {
      throw Error("{} {} is given twice", flag, quote(argument.substr(0, equals)));
    }
  }
  return assignments;
}

ProxySettings read_proxy_flags(const ProxyFlags& flags, ProxySettings settings) {
  ProxyReader reader(std::move(settings));
  if (flags.url) reader.set_url(*flags.url);
  if (flags.login) reader.read_login(*flags.login);
  for (const std::string& list : flags.exceptions) reader.add_exceptions(list);
  for (const std::string& file : flags.authorities) reader.add_authorities(file);
  if (flags.resolves) reader.set_resolves(true);
  return reader.finish();
}

ReadFlags read_flags(const SandboxFlags& flags) {
  SandboxSettings settings{.name = flags.name,
                           .run_id = flags.run_id,
                           .parameters = read_assignments(flags.parameters, "--set"),
                           .resolvers = read_list(flags.resolvers, read_resolver),
                           .allow_addresses = read_list(flags.allow_addresses, read_range),
                           .accepted_risks = read_list(flags.accepted_risks, parse_risk)};
  if (std::vector<PolicyFile> policies = read_policy_files(flags.policies); !policies.empty()) {
    settings.policy = std::move(policies[0].text);
    settings.policy_source = std::move(policies[0].source);
    if (policies.size() > 1) settings.other_policies.emplace(policies.begin() + 1, policies.end());
  }
  if (flags.cgroup)
    settings.cgroup = fs::exists(*flags.cgroup) ? fs::absolute(*flags.cgroup) : fs::path(*flags.cgroup);
  if (flags.network_namespace) settings.network_namespace = fs::absolute(*flags.network_namespace);
  for (const std::string& file : flags.upstream_authorities) {
    settings.upstream_authorities =
        settings.upstream_authorities.value_or("") + (file == "none" ? "" : read_certificates(file));
  }
  for (const auto& [name, text] : read_assignments(flags.limits, "--limit")) {
    const std::optional<std::int64_t> value = parse_decimal(text);
    if (!value) throw Error("--limit {}: {} is not a whole number", name, quote(text));
    settings.limits[name] =
        static_cast<std::uint32_t>(std::min<std::int64_t>(*value, std::numeric_limits<std::uint32_t>::max()));
  }
  SuppliedSecrets supplied = read_callers_secrets(flags.secrets);
  settings.secrets = std::move(supplied.values);
  settings.secret_files = std::move(supplied.followed);
  return {std::move(settings), std::move(supplied.files)};
}

}  // namespace postern
