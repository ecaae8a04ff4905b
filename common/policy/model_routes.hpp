// The model APIs' routes, which the guard reads and which the loader keeps from rules that have no guard.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace postern {

// `none` is for a request that has no body and runs no model.
enum class ModelApi : std::uint8_t { none, messages, message_batch, chat, responses, search };

// A POST whose path ends so, whatever comes first.
struct ModelEndpoint {
  std::string_view ending;
  ModelApi api;
  bool generates;  // its reply states the tokens used
};

inline constexpr auto kModelEndpoints =
    std::to_array<ModelEndpoint>({{"/v1/messages", ModelApi::messages, true},
                                  {"/v1/messages/count_tokens", ModelApi::messages, false},
                                  {"/v1/messages/batches", ModelApi::message_batch, false},
                                  {"/chat/completions", ModelApi::chat, true},
                                  {"/responses", ModelApi::responses, true},
                                  {"/responses/compact", ModelApi::responses, true},
                                  {"/responses/input_tokens", ModelApi::responses, false},
                                  {"/alpha/search", ModelApi::search, false}});

}  // namespace postern
