// Reads the fields that say how a request's body is to be read, and refuses those with two readings.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "userspace-proxy/base/destination.hpp"
#include "userspace-proxy/http/message.hpp"

namespace postern::proxy {

constexpr std::string_view kJsonType = "application/json";

// Anything but one Content-Type, which is `type` in UTF-8, and at most one coding that make_decoder() knows,
// is `unreadable`. Sets `coding` if there is one.
std::optional<Fault> read_representation(const Head& request, std::string_view type, Reason unreadable,
                                         std::string& coding);
// Drops the fields that would not be true of a body that is decoded or rewritten.
void drop_body_claims(Head& request);

}  // namespace postern::proxy
