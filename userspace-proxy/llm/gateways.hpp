// The free-form names that a gateway acts on. They cannot be an allow-list, since users choose their own.
#pragma once

#include <string_view>

namespace postern::proxy::llm {

// With these, a gateway sends a request on to another host, retries it, or logs and charges it otherwise.
bool is_gateway_header(std::string_view name);
// LiteLLM keeps its own state in `metadata`, and takes its loggers' keys and addresses from there.
bool is_gateway_label(std::string_view key, bool holds_url);

}  // namespace postern::proxy::llm
