// What the model guard makes of a request's head: which API it calls, and whether its body can be read.
#pragma once

#include <optional>
#include <string>

#include "common/policy/model_routes.hpp"
#include "userspace-proxy/base/destination.hpp"
#include "userspace-proxy/http/message.hpp"

namespace postern::proxy::llm {

using Api = ModelApi;

struct ModelRoute {
  Api api = Api::none;
  bool generates = false;  // its reply states the tokens used
  bool by_codex = false;   // Codex's own dialect of Responses, in which `instructions` is not ours to change
  std::string deployment;  // a model that the path names
  std::string coding;      // of the body
  bool by_invoke = false;  // Bedrock's InvokeModel, whose body is in the model's own form
};

// With a fault, the request must not be sent. `rule` has a guard.
std::optional<Fault> read_route(const Head& request, const EgressRule& rule, ModelRoute& route);

inline bool is_gemini(Api api) {
  return api == Api::gemini || api == Api::gemini_count;
}

bool lists(const ModelGuard& guard, std::string_view feature);

}  // namespace postern::proxy::llm
