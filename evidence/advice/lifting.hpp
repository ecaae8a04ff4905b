// Makes the narrowest grant that lifts a denial, or that allows what a user names.
#pragma once

#include "agent/manager/lifecycle/denial_list.hpp"
#include "common/policy/policy.hpp"

namespace postern {

// What was refused, in printable ASCII.
std::string describe_denial(const SeenDenial& denial);

// These two throw Error if there is no such grant.

// A lookup shows no port, so its grant is for HTTPS.
EgressRule grant_for(const SeenDenial& denial);
// `target` is a host or a URL. With a path or a method it names one request, and else a whole port.
EgressRule grant_for(std::string_view target, const std::optional<std::string>& method);

// As an entry of `egress`.
std::string grant_yaml(const EgressRule& grant);
// All that it allows, in words.
std::string describe_grant(const EgressRule& grant);

}  // namespace postern
