// A signature would vouch for fields that act on more than the request's path.
#pragma once

#include <optional>

#include "userspace-proxy/base/destination.hpp"
#include "userspace-proxy/settings/settings.hpp"

namespace postern::proxy::sigv4 {

// Under a rule that signs and lists paths, refuses a request that names another object or grants access.
std::optional<Fault> check_reach(const Head& request, const EgressRule& rule,
                                 const RuleInjections& injections);

}  // namespace postern::proxy::sigv4
