// Drops the credentials that a sandbox brought, so that under an injecting rule it can be nobody else.
#pragma once

#include <string>
#include <string_view>

#include "common/policy/policy.hpp"
#include "userspace-proxy/http/message.hpp"

namespace postern::proxy {

// For a head or trailers. Also drops what an origin could take for a header that `rule` injects.
void drop_own_credentials(Fields& fields, const EgressRule& rule);
// Does a header that `rule` injects hold something other than a placeholder?
bool has_own_key(const Fields& fields, const EgressRule& rule, const Policy& policy);
// The query, with its question mark, byte for byte but for what is dropped. A parameter that one of the
// rule's conditions names is kept, unless the rule injects it.
std::string without_own_credentials(std::string_view query, const EgressRule& rule);
// Does a semicolon tie a credential to another parameter? That one would go too, after it has been judged.
bool has_entangled_credential(std::string_view query, const EgressRule& rule);

}  // namespace postern::proxy
