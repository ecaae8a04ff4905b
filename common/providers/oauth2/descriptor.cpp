// The fields of an `oauth2` block.
#include <array>
#include <boost/json/value.hpp>

#include "common/error.hpp"
#include "common/providers/list.hpp"

namespace postern::descriptors {
namespace {

void check_oauth2_grant(boost::json::object& block, bool /*is_issuer*/) {
  if (block.contains("subjectSecret") && block.contains("podToken"))
    throw Error("takes subjectSecret or podToken, not both");
  const bool exchanges = block.contains("subjectSecret") || block.contains("podToken");
  if (!exchanges && !block.contains("clientSecret"))
    throw Error("needs clientId and clientSecret; or, for a token exchange, subjectSecret or podToken");
  if (block.contains("clientSecret") && !block.contains("clientId"))
    throw Error("the field \"clientId\" is missing");
  if (!exchanges && block.contains("subjectTokenType"))
    throw Error("subjectTokenType goes with subjectSecret or podToken");
}

}  // namespace

const ProviderDescriptor& oauth2() {
  using enum ProviderField::Type;
  using enum ProviderField::Part;
  using Form = ProviderField::Form;
  static constexpr auto kFields = std::to_array<ProviderField>({
      {"url", url, connection, true, Form::whole_url},
      {"revocationUrl", url, connection, false, Form::whole_url},
      {"allowAddresses", ranges, connection},
      {"timeout", timeout, connection},
      {"clientId", text, connection},
      {"clientSecret", secret, connection},
      {"clientAuth", client_auth, connection},
      {"subjectSecret", secret, connection},
      {"podToken", text, connection},
      {"subjectTokenType", text, connection},
      {"tokenType", text, connection},
      {"scopes", texts, scope, false, Form::scopes},
      {"audience", text, scope},
      {"resource", text, scope},
      {"duration", duration, scope},
  });
  static constexpr ProviderDescriptor kDescriptor{"oauth2", kFields, "subjectSecret", check_oauth2_grant};
  return kDescriptor;
}

}  // namespace postern::descriptors
