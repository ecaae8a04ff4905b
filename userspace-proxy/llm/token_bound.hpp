// The most tokens that a call could use, which a budget is charged before the call is sent.
#pragma once

#include <cstdint>
#include <string>

#include "userspace-proxy/llm/inspection.hpp"

namespace postern::proxy::llm {

// A token of text is at least a byte. These stand for all else.
constexpr std::uint64_t kHiddenPromptTokens = 8'000;  // a provider's own text, as for its tools
constexpr std::uint64_t kImageTokens = 50'000;
constexpr std::uint64_t kContextTokens = 1'050'000;
constexpr std::uint64_t kUnstatedOutputTokens = 128'000;

// The input of a call that is not text in its body.
struct OtherInput {
  std::uint64_t file_bytes = 0;  // of the body
  std::uint64_t images = 0;
  std::string unmeasured;  // the first thing that could fill a model's context, cited
};

struct TokenBound {
  std::uint64_t input = 0;
  std::uint64_t output = 0;
  std::string unmeasured;

  std::uint64_t total() const { return input + output; }
};

// Adds one call. Refuses a limit that is no number.
void add_to_bound(TokenBound& bound, Inspection& inspection, const ModelRoute& route, Json request,
                  const OtherInput& other);

}  // namespace postern::proxy::llm
