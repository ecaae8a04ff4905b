// Turns a URI template (RFC 6570) into a URI that a rule's patterns can judge.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace postern::proxy::mcp {

using TemplateValues = std::map<std::string, std::string, std::less<>>;

// A variable without a value stays as {name}, so that only a wildcard matches it. Values are not encoded, and
// optional parameters are left out: "a{/b*}{?c}" is "a/{b}". It stops soon after kMaxNameBytes.
std::string fill_template(std::string_view text, const TemplateValues& values = {});

}  // namespace postern::proxy::mcp
