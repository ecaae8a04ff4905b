#include "agent/manager/lifecycle/resolver.hpp"

#include "common/host/files.hpp"
#include "common/policy/host.hpp"

namespace postern {
namespace {

std::vector<std::string_view> words_of(std::string_view line) {
  return split(line.substr(0, line.find_first_of("#;")), " \t\r");
}

}  // namespace

ResolverSettings parse_resolver_files(std::string_view resolv_conf, std::string_view hosts) {
  ResolverSettings settings;
  for (const std::string_view line : split(resolv_conf, "\n")) {
    const auto words = words_of(line);
    if (words.size() < 2 || words[0] != "nameserver") continue;
    if (const auto address = Address::parse(words[1])) settings.servers.push_back({*address, 53});
  }
  // As resolv.conf(5) has it.
  if (settings.servers.empty()) settings.servers.push_back(Endpoint::parse("127.0.0.1", 53).value());

  for (const std::string_view line : split(hosts, "\n")) {
    const auto words = words_of(line);
    const auto address = words.empty() ? std::nullopt : Address::parse(words[0]);
    for (std::size_t index = 1; address && index < words.size(); ++index) {
      if (const auto name = normalize_host(words[index])) settings.hosts[*name].push_back(*address);
    }
  }
  return settings;
}

}  // namespace postern
