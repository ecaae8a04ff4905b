// The model APIs' routes, which the guard reads and which the loader keeps from rules that have no guard.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace postern {

// `none` is for a request that has no body and runs no model.
enum class ModelApi : std::uint8_t {
  none,
  messages,
  message_batch,
  chat,
  responses,
  search,
  converse,
  bedrock_count,
  gemini,
  gemini_count
};

// A POST whose path ends so, whatever comes first.
struct ModelEndpoint {
  std::string_view ending;
  ModelApi api;
  bool generates;         // its reply states the tokens used
  std::string_view mark;  // if there is one, the path has it too, and then the model's name before the ending

  bool fits(std::string_view path) const {
    return path.ends_with(ending) &&
           path.substr(0, path.size() - ending.size()).find(mark) != std::string_view::npos;
  }
};

constexpr std::string_view kBedrockMark = "/model/", kGeminiMark = "/models/",
                           kVertexClaudeMark = "/publishers/anthropic/models/";

// The first that fits counts.
inline constexpr auto kModelEndpoints = std::to_array<ModelEndpoint>(
    {{"/v1/messages", ModelApi::messages, true},
     {"/v1/messages/count_tokens", ModelApi::messages, false},
     {"/v1/messages/batches", ModelApi::message_batch, false},
     {"/chat/completions", ModelApi::chat, true},
     {"/responses", ModelApi::responses, true},
     {"/responses/compact", ModelApi::responses, true},
     {"/responses/input_tokens", ModelApi::responses, false},
     {"/alpha/search", ModelApi::search, false},
     {"/invoke", ModelApi::messages, true, kBedrockMark},
     {"/invoke-with-response-stream", ModelApi::messages, true, kBedrockMark},
     {"/converse", ModelApi::converse, true, kBedrockMark},
     {"/converse-stream", ModelApi::converse, true, kBedrockMark},
     {"/count-tokens", ModelApi::bedrock_count, false, kBedrockMark},
     {"/publishers/anthropic/models/count-tokens:rawPredict", ModelApi::messages, false},
     {":rawPredict", ModelApi::messages, true, kVertexClaudeMark},
     {":streamRawPredict", ModelApi::messages, true, kVertexClaudeMark},
     {":generateContent", ModelApi::gemini, true, kGeminiMark},
     {":streamGenerateContent", ModelApi::gemini, true, kGeminiMark},
     {":countTokens", ModelApi::gemini_count, false, kGeminiMark}});

}  // namespace postern
