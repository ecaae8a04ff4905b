// Holds a whole request body to a guard, and puts the preamble into it.
#pragma once

#include <optional>
#include <string>

#include "userspace-proxy/llm/route.hpp"
#include "userspace-proxy/llm/token_bound.hpp"

namespace postern::proxy::llm {

// Where a change lies in a rewritten body, and what stood there.
struct Splice {
  std::size_t offset = 0;
  std::size_t size = 0;
  std::string old;
};

struct GuardedBody {
  std::optional<Fault> fault;
  std::string model;      // as the request names it, even if it is refused; of a batch, the last one read
  std::string rewritten;  // empty if the body goes as it came
  bool asks_for_usage = false;         // where the client did not
  std::optional<Splice> usage_option;  // what asks for it, if the call may be sent again without
  TokenBound bound;                    // zero unless the guard has a budget and the call runs a model
};

GuardedBody guard_body(const ModelGuard& guard, const ModelRoute& route, std::string_view body);

}  // namespace postern::proxy::llm
