#include "common/policy/provider_fields.hpp"

#include <array>

namespace postern {
namespace {

using enum ProviderField::Type;
using enum ProviderField::Part;

constexpr auto kKinds = std::to_array<std::string_view>({"litellm", "githubApp", "vault", "oauth2"});

constexpr auto kLitellm = std::to_array<ProviderField>({
    {"url", url, connection, true},
    {"allowAddresses", ranges, connection},
    {"timeout", timeout, connection},
    {"adminSecret", secret, connection, true},
    {"teamId", text, connection},
    {"duration", duration, scope},
    {"models", texts, scope},
    {"maxBudget", amount, scope},
    {"rpmLimit", count, scope},
    {"tpmLimit", count, scope},
    {"maxParallelRequests", count, scope},
});

constexpr auto kGithubApp = std::to_array<ProviderField>({
    {"url", url, connection},
    {"allowAddresses", ranges, connection},
    {"timeout", timeout, connection},
    {"appId", text, connection, true},
    {"installationId", count, connection},
    {"keySecret", secret, connection, true},
    {"repositories", repositories, scope, true},
    {"permissions", permissions, scope, true},
});

constexpr auto kVault = std::to_array<ProviderField>({
    {"url", url, connection, true},
    {"allowAddresses", ranges, connection},
    {"timeout", timeout, connection},
    {"namespace", text, connection},
    {"tokenSecret", secret, connection},
    {"role", text, connection},
    {"authMount", path, connection},
    {"jwtSecret", secret, connection},
    {"podToken", text, connection},
    {"path", path, scope, true},
    {"field", texts, choice, true},
    {"delay", delay, choice},
    {"duration", duration, scope},
});

constexpr auto kOauth2 = std::to_array<ProviderField>({
    {"url", url, connection, true},
    {"revocationUrl", url, connection},
    {"allowAddresses", ranges, connection},
    {"timeout", timeout, connection},
    {"clientId", text, connection},
    {"clientSecret", secret, connection},
    {"clientAuth", client_auth, connection},
    {"subjectSecret", secret, connection},
    {"podToken", text, connection},
    {"subjectTokenType", text, connection},
    {"tokenType", text, connection},
    {"scopes", texts, scope},
    {"audience", text, scope},
    {"resource", text, scope},
    {"duration", duration, scope},
});

}  // namespace

std::span<const std::string_view> provider_kinds() {
  return kKinds;
}

std::span<const ProviderField> fields_of_provider(std::string_view kind) {
  if (kind == "litellm") return kLitellm;
  if (kind == "githubApp") return kGithubApp;
  if (kind == "vault") return kVault;
  if (kind == "oauth2") return kOauth2;
  return {};
}

int permission_rank(std::string_view level) {
  if (level == "read") return 1;
  if (level == "write") return 2;
  return level == "admin" ? 3 : 0;
}

}  // namespace postern
