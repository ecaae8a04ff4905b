// The fields of each provider's block: one table for policies, issuers and the narrowing of one by the other.
#pragma once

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

  std::string_view name;
  Type type;
  Part part;
  bool required = false;
};

std::span<const std::string_view> provider_kinds();
std::span<const ProviderField> fields_of_provider(std::string_view kind);
// 1 for read, 2 for write, 3 for admin, and 0 for anything else.
int permission_rank(std::string_view level);

}  // namespace postern
