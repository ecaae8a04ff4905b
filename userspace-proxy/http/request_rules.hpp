// What the pipeline asks of a request before the policy sees it, and how a credential gets into it.
#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "userspace-proxy/destination.hpp"
#include "userspace-proxy/http/message.hpp"
#include "userspace-proxy/settings.hpp"

namespace postern::proxy {

// Refuses a method that would tunnel or echo, and a request for any other host or port than was dialled.
std::optional<Fault> check_request(const Head& request, const Destination& destination);
// The name as it was judged; with the port if the client gave it, since a signature may cover that.
std::string authority_for(const Head& request, const Destination& destination);
bool can_be_sent_twice(const Head& request);

std::optional<Fault> check_credentials(const RuleInjections& injections,
                                       std::chrono::system_clock::time_point now);
// Drops the fields that an origin could take for injected ones.
void drop_rivals(Fields& fields, const RuleInjections& injections);

}  // namespace postern::proxy
