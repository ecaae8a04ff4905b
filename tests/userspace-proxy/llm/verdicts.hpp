// A route of each API, and the guard's verdict on a body.
#pragma once

#include <gmock/gmock.h>

#include "userspace-proxy/llm/request_body.hpp"

namespace postern::proxy::llm {

inline const ModelRoute kMessages{Api::messages}, kChat{Api::chat}, kResponses{Api::responses};
inline const ModelRoute kBatch{Api::message_batch}, kCodex{.api = Api::responses, .by_codex = true};

inline Reason verdict(const ModelGuard& guard, const ModelRoute& route, const std::string& body) {
  const GuardedBody result = guard_body(guard, route, body);
  return result.fault ? result.fault->reason : Reason::allowed;
}

}  // namespace postern::proxy::llm
