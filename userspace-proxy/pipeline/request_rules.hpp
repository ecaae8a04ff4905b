// Judges a request, and checks that its rule's credentials can be used.
#pragma once

#include <optional>

#include "userspace-proxy/base/destination.hpp"
#include "userspace-proxy/http/message.hpp"
#include "userspace-proxy/settings/settings.hpp"

namespace postern::proxy {

// Refuses a method that would tunnel or echo, and a request for any other host or port than was dialled.
std::optional<Fault> check_request(const Head& request, const Destination& destination);
// The policy's verdict. A method that the request names beside its own must lead to the same rule.
RequestDecision judge_request(const Matcher& matcher, const Destination& destination, const Head& request,
                              const BodyFacts& body);
bool can_be_sent_twice(const Head& request);

std::optional<Fault> check_credentials(const RuleInjections& injections);

}  // namespace postern::proxy
