// The fields of a `vault` block.
#include <array>
#include <boost/json/value.hpp>

#include "common/error.hpp"
#include "common/providers/list.hpp"

namespace postern::descriptors {
namespace {

void complete_vault_login(boost::json::object& block, bool is_issuer) {
  const bool logs_in = block.contains("role");
  if (logs_in == block.contains("tokenSecret"))
    throw Error("needs either tokenSecret{}, or role for a Kubernetes login", is_issuer ? "File" : "");
  for (const char* field : {"authMount", "jwtSecret", "podToken"}) {
    if (!logs_in && block.contains(field)) throw Error("{} goes with role, not with a token", field);
  }
  if (block.contains("jwtSecret") && block.contains("podToken"))
    throw Error("takes jwtSecret or podToken, not both");
  if (logs_in && !block.contains("jwtSecret") && !block.contains("podToken")) block["podToken"] = "vault";
}

}  // namespace

const ProviderDescriptor& vault() {
  using enum ProviderField::Type;
  using enum ProviderField::Part;
  static constexpr auto kFields = std::to_array<ProviderField>({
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
  static constexpr ProviderDescriptor kDescriptor{"vault", kFields, "jwtSecret", complete_vault_login};
  return kDescriptor;
}

}  // namespace postern::descriptors
