// What the model guard makes of a request's head: which API it calls, and whether its body can be read.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "userspace-proxy/destination.hpp"
#include "userspace-proxy/http/message.hpp"

namespace postern::proxy::llm {

// `none` is for a request that has no body and runs no model.
enum class Api : std::uint8_t { none, messages, message_batch, chat, responses };

struct ModelRoute {
  Api api = Api::none;
  bool generates = false;  // its reply states the tokens used
  bool by_codex = false;   // Codex's own dialect of Responses, in which `instructions` is not ours to change
  std::string deployment;  // a model that the path names
  std::string coding;      // of the body
};

// With a fault, the request must not be sent. `rule` has a guard.
std::optional<Fault> read_route(const Head& request, const EgressRule& rule, ModelRoute& route);

bool lists(const ModelGuard& guard, std::string_view feature);

}  // namespace postern::proxy::llm
