#include "common/policy/credential_secrets.hpp"

#include <algorithm>
#include <boost/json/parse.hpp>

#include "common/policy/provider_fields.hpp"

namespace postern {

std::map<std::string, std::string> root_secrets_of(const Credential& credential) {
  std::map<std::string, std::string> secrets;
  if (credential.provider.empty()) return secrets;
  const boost::json::object block = boost::json::parse(credential.provider).as_object();
  if (block.contains("issuer")) return secrets;
  for (const ProviderField& field : fields_of_provider(block.at("kind").as_string())) {
    if (field.type == ProviderField::Type::secret && block.contains(field.name))
      secrets.emplace(field.name, block.at(field.name).as_string());
  }
  return secrets;
}

std::vector<std::string> secrets_of(const Credential& credential) {
  if (credential.provider.empty()) return {credential.secret};
  std::vector<std::string> names;
  for (const auto& [field, name] : root_secrets_of(credential)) names.push_back(name);
  return names;
}

bool uses_secret(const std::vector<Credential>& credentials, const std::string& secret) {
  return std::ranges::any_of(credentials, [&](const Credential& credential) {
    return std::ranges::count(secrets_of(credential), secret) > 0;
  });
}

}  // namespace postern
