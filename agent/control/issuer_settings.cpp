#include "agent/control/issuer_settings.hpp"

#include <algorithm>

#include "common/policy/loader/provider_reader.hpp"
#include "common/policy/loader/values.hpp"
#include "common/policy/provider_fields.hpp"

namespace postern {

std::vector<Issuer> read_issuers(const YamlNode& settings, const fs::path& folder) {
  std::vector<std::string_view> fields{"name", "namespaces"};
  std::ranges::copy(provider_kinds(), std::back_inserter(fields));
  std::vector<Issuer> issuers;
  for (const YamlNode& node : settings.items_of("issuers")) {
    node.allow_fields(fields);
    Issuer issuer{.name = read_identifier(node.require("name")),
                  .provider = read_issuer_provider(node),
                  .folder = folder};
    if (std::ranges::count(issuers, issuer.name, &Issuer::name) > 0)
      node.fail("{} is declared twice", quote(issuer.name));
    for (const YamlNode& item : node.items_of("namespaces")) {
      const std::string& space = issuer.namespaces.emplace_back(trim(item.text()));
      if (space != "*" && !is_namespace(space))
        item.fail("{} is not a namespace's name, or \"*\"", quote(space));
    }
    issuers.push_back(std::move(issuer));
  }
  return issuers;
}

}  // namespace postern
