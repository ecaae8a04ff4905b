// Describes each provider's block, for policies, for issuers, and for narrowing an issuer by a policy.
#pragma once

#include <boost/json/fwd.hpp>
#include <cstdint>
#include <span>
#include <string_view>

namespace postern {

struct ProviderField {
  enum class Type : std::uint8_t {
    url,
    ranges,
    text,
    texts,  // one, or a list
    count,
    amount,
    duration,
    timeout,
    delay,
    client_auth,
    repositories,
    permissions,
    path,
    secret,  // a policy names a secret; an issuer names a file, as FIELDFile
  };
  enum class Part : std::uint8_t {
    connection,  // where a root key goes, and as whom: an issuer's alone, and never a parameter's
    scope,       // what is minted: an issuer sets the most
    choice,      // the policy's alone
  };
  enum class Form : std::uint8_t {
    usual,
    whole_url,  // no route is added to it, so a final slash stays
    scopes,     // the items are sent joined by spaces, so an item may hold none
  };

  std::string_view name;
  Type type;
  Part part;
  bool required = false;
  Form form = Form::usual;
};

struct ProviderDescriptor {
  std::string_view kind;                  // the name of its block
  std::span<const ProviderField> fields;  // their order is part of a policy's digest
  std::string_view pod_token_field;       // the secret field that `podToken` fills
  // Checks how the fields go together, and may add defaults. Throws Error. It is not called for a block that
  // names an issuer.
  void (*complete)(boost::json::object& block, bool is_issuer) = nullptr;
};

std::span<const std::string_view> provider_kinds();
// Both throw Error if there is no such kind.
const ProviderDescriptor& describe_provider(std::string_view kind);
std::span<const ProviderField> fields_of_provider(std::string_view kind);
// 1 for read, 2 for write, 3 for admin, and 0 for anything else.
int permission_rank(std::string_view level);

}  // namespace postern
