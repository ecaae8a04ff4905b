// What the pipeline asks of a request before the policy sees it, and how a credential gets into it.
#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "userspace-proxy/base/destination.hpp"
#include "userspace-proxy/http/message.hpp"
#include "userspace-proxy/settings/settings.hpp"

namespace postern::proxy {

// Refuses a method that would tunnel or echo, and a request for any other host or port than was dialled.
std::optional<Fault> check_request(const Head& request, const Destination& destination);
// The policy's verdict. A method that the request names beside its own must lead to the same rule.
Decision judge_request(const Matcher& matcher, const Destination& destination, const Head& request,
                       LfsOperation operation);
// The name as it was judged; with the port if the client gave it, since a signature may cover that.
std::string authority_for(const Head& request, const Destination& destination);
bool can_be_sent_twice(const Head& request);

std::optional<Fault> check_credentials(const RuleInjections& injections,
                                       std::chrono::system_clock::time_point now);
// The query with the rule's credentials at its end.
Secret injected_query(std::string_view query, const RuleInjections& injections);

// What a head or trailers cost of maxUpload: their size in HTTP/1.1, near enough.
std::uint64_t upload_size(const Fields& fields);
std::uint64_t upload_size(const Head& request);

}  // namespace postern::proxy
