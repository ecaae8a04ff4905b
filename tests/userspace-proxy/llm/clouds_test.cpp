// What the model guard makes of the routes and bodies of Bedrock, Google and Azure.
#include <gmock/gmock.h>

#include "common/base64.hpp"
#include "userspace-proxy/llm/request_body.hpp"

namespace postern::proxy::llm {
namespace {

using testing::HasSubstr;
using Pairs = std::vector<std::pair<std::string, std::string>>;

const std::string kConverse = "/model/good/converse", kGemini = "/v1beta/models/good:generateContent";
const std::string kVertex = "/v1/projects/p/locations/l/publishers/";
const std::string kVersion = R"("anthropic_version":"v")";

GuardedBody guarded(const ModelGuard& guard, std::string_view target, const std::string& body,
                    Fields fields = {}) {
  const std::string_view path = target.substr(0, target.find('?'));
  Head request{.method = "POST", .path = path, .query = target.substr(path.size()), .has_body = true};
  request.fields = std::move(fields);
  request.fields.push_back({"content-type", "application/json"});
  ModelRoute route;
  if (auto fault = read_route(request, {.llm = guard}, route)) return {fault};
  return guard_body(guard, route, body);
}

// The reason and detail of a refusal, or else the model.
std::string outcome(const ModelGuard& guard, std::string_view target, const std::string& body,
                    Fields fields = {}) {
  const GuardedBody result = guarded(guard, target, body, std::move(fields));
  return result.fault ? reason_name(result.fault->reason) + ": " + result.fault->detail : result.model;
}

TEST(Clouds, APathNamesTheModel) {
  const std::string arn = "arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-x:0";
  for (const auto& [path, model] :
       Pairs{{"/model/us.anthropic.claude-x%3A0/invoke", "us.anthropic.claude-x:0"},
             {"/bedrock/model/claude:0/invoke-with-response-stream", "claude:0"},
             {"/model/arn%3Aaws%3Abedrock%3Aus-east-1%3A1%3Ainference-profile%2Fus.anthropic.claude-x%3A0/"
              "invoke",
              arn},
             {"/model/amazon.nova/converse-stream", "amazon.nova"},
             {"/model/amazon.nova/count-tokens", "amazon.nova"},
             {kVertex + "anthropic/models/claude-x@1:rawPredict", "claude-x@1"},
             {kVertex + "anthropic/models/claude-x%401:streamRawPredict", "claude-x@1"},
             {kVertex + "google/models/gemini:streamGenerateContent?alt=sse", "gemini"},
             {"/v1beta/models/gemini:countTokens?%24alt=json%3Benum-encoding%3Dint", "gemini"},
             {"/openai/deployments/mine/chat/completions?api-version=1", "mine"}}) {
    const std::string body = path.find("claude") != std::string::npos ? '{' + kVersion + '}' : "{}";
    EXPECT_EQ(outcome({.models = {model}}, path, body), model);
    EXPECT_THAT(outcome({.models = {"other"}}, path, body), HasSubstr("model-not-allowed")) << path;
  }
}

TEST(Clouds, ABodyCannotNameAnother) {
  const ModelGuard guard{.models = {"good"}, .allow = {"fallbacks"}};
  for (const auto& [path, body] :
       Pairs{{kGemini, R"({"model":"models/NAME"})"},
             {kGemini, R"({"generation_config":{"routing_config":{"manual_mode":{"model_name":"NAME"}}}})"},
             {kVertex + "anthropic/models/good:rawPredict", R"({"model":"NAME"})"},
             {kVertex + "anthropic/models/count-tokens:rawPredict", R"({"model":"NAME"})"},
             {"/openai/v1/responses?api-version=preview", R"({"model":"NAME"})"}}) {
    const std::size_t place = body.find("NAME");
    EXPECT_EQ(outcome(guard, path, std::string(body).replace(place, 4, "good")), "good") << path;
    EXPECT_THAT(outcome(guard, path, body), HasSubstr("model-not-allowed")) << path;
  }
  EXPECT_EQ(outcome(guard, "/openai/deployments/good/chat/completions", R"({"model":""})"), "good");
}

TEST(Clouds, NoOtherRouteIsAWayRound) {
  for (const std::string& path :
       std::vector<std::string>{"/model//converse",
                                "/model/converse",
                                "/model/a/b/converse",
                                "/model/a/model/b/converse",
                                "/model/a%2Fmodel%2Fb/converse",
                                "/model/a%2F..%2Fb/converse",
                                "/model/a%252Fb/converse",
                                "/model/a;b/converse",
                                "/model/a%3Fb/converse",
                                "/model/a,b/converse",
                                "/a%2Fb/model/a/converse",
                                "/deployments/b/model/a/converse",
                                "/model/a/invoke-with-bidirectional-stream",
                                "/async-invoke",
                                "/model/openai.gpt-oss/invoke",
                                "/model/arn:aws:bedrock:r:1:application-inference-profile%2Fa/invoke",
                                "/v1beta/models/a%3AgenerateContent",
                                "/v1beta/models/a:batchGenerateContent",
                                "/v1beta/cachedContents",
                                "/v1beta/tunedModels/a:generateContent",
                                "/v1/models/a/models/b:generateContent",
                                kVertex + "mistralai/models/a:rawPredict"}) {
    EXPECT_THAT(outcome({}, path, '{' + kVersion + '}'), HasSubstr("model-route-unknown")) << path;
  }
  EXPECT_FALSE(guarded({.models = {"arn:*"}},
                       "/model/arn:aws:bedrock:r:1:application-inference-profile%2Fa/invoke",
                       '{' + kVersion + '}')
                   .fault);
  EXPECT_THAT(outcome({}, "/model/claude/invoke", "{}"), HasSubstr("no anthropic_version"));
  for (const char* query : {"?alt=proto", "?fields=candidates", "?contents.parts.text=a"})
    EXPECT_THAT(outcome({}, kGemini + query, "{}"), HasSubstr("unknown parameter"));
  EXPECT_THAT(outcome({}, kGemini, "{}", {{"X-Goog-FieldMask", "candidates"}}),
              HasSubstr("X-Goog-FieldMask"));
}

TEST(Clouds, ThePreambleIsTheLastPartOfTheInstructions) {
  for (const auto& [path, body, sent] : std::vector<std::array<std::string, 3>>{
           {kConverse, "{}", R"({"system":[{"text":"P"}]})"},
           {kConverse, R"({"system":[{"text":"a"},{"cachePoint":{}}]})",
            R"({"system":[{"text":"a"},{"cachePoint":{}},{"text":"P"}]})"},
           {"/model/claude/invoke", '{' + kVersion + '}',
            '{' + kVersion + R"(,"system":[{"type":"text","text":"P"}]})"},
           {kGemini, "{}", R"({"systemInstruction":{"parts":[{"text":"P"}]}})"},
           {kGemini, R"({"system_instruction":null})", R"({"system_instruction":{"parts":[{"text":"P"}]}})"},
           {kGemini, R"({"systemInstruction":{}})", R"({"systemInstruction":{"parts":[{"text":"P"}]}})"},
           {kGemini, R"({"system_instruction":{"parts":{"text":"a"}}})",
            R"({"system_instruction":{"parts":[{"text":"a"},{"text":"P"}]}})"},
           // The Gemini API takes no instructions here.
           {"/v1beta/models/good:countTokens", "{}", ""}}) {
    const GuardedBody result = guarded({.preamble = "P"}, path, body);
    EXPECT_EQ(result.fault ? result.fault->detail : result.rewritten, sent);
  }
  for (const auto& [path, body] :
       Pairs{{kGemini, R"({"systemInstruction":null,"system_instruction":{}})"},
             {kGemini, R"({"system_instruction":{},"systemInstruction":null})"},
             {kGemini, R"({"SystemInstruction":{}})"},
             {kGemini, R"({"systemInstruction":[{}]})"},
             {kGemini, R"({"toolConfig":{},"tool_config":{}})"},
             {kGemini, R"({"generateContentRequest":{}})"},
             {kConverse, R"({"system":"a"})"},
             {kConverse, R"({"additionalModelRequestFields":{"system":"a"}})"},
             {kConverse, R"({"additionalModelRequestFields":{"max_tokens":1}})"},
             {kConverse, R"({"additionalModelRequestFields":{"inferenceConfig":{"maxTokens":1}}})"}}) {
    EXPECT_TRUE(guarded({.preamble = "P"}, path, body).fault) << body;
  }
}

TEST(Clouds, WhatTheProviderWouldFetchNeedsItsWord) {
  const auto block = [](const std::string& text) { return R"({"messages":[{"content":[)" + text + "]}]}"; };
  const auto part = [](const std::string& text) { return R"({"contents":[{"parts":[)" + text + "]}]}"; };
  const std::string s3 = R"({"source":{"s3Location":{"uri":"s3://b/k"}}})";
  const std::string image = block(R"({"type":"image","source":{"type":"url","url":"https://b.test"}})");
  for (const auto& [path, body, word] : std::vector<std::array<std::string, 3>>{
           {kConverse, block(R"({"image":)" + s3 + '}'), "url_sources"},
           {kConverse, block(R"({"toolResult":{"content":[{"video":)" + s3 + "}]}}"), "url_sources"},
           {kConverse, block(R"({"image":{"source":{"bytes":"https://b.test"}}})"), "url_sources"},
           {kConverse, R"({"toolConfig":{"tools":[{"systemTool":{"name":"nova_grounding"}}]}})",
            "system_tools"},
           {kConverse, R"({"additionalModelRequestFields":{"tools":[{"type":"web_search_20250305"}]}})",
            "web_search"},
           {"/model/arn:aws:bedrock:r:1:prompt%2FA/converse", "{}", "prompt"},
           {"/model/good/count-tokens", R"({"input":{"invokeModel":{"body":")" + to_base64(image) + "\"}}}",
            "url_sources"},
           {"/model/good/count-tokens",
            R"({"input":{"converse":)" + block(R"({"document":)" + s3 + '}') + "}}", "url_sources"},
           {kGemini, part(R"({"fileData":{"fileUri":"gs://b/k"}})"), "url_sources"},
           {kGemini, part(R"({"function_response":{"parts":{"file_data":{"file_uri":"a"}}}})"),
            "url_sources"},
           {kGemini, R"({"tools":[{"googleSearch":{}}]})", "web_search"},
           {kGemini, R"({"tools":{"google_search":[]}})", "web_search"},
           {kGemini, R"({"tools":[{"url_context":{}}]})", "web_fetch"},
           {kGemini, R"({"tools":[{"code_execution":{}}]})", "code_execution"},
           {kGemini, R"({"tools":[{"retrieval":{"externalApi":{}}}]})", "data_sources"},
           {kGemini, R"({"tools":[{"mcp_servers":[{}]}]})", "mcp"},
           {kGemini, R"({"tools":[{"new_tool":{}}]})", "gemini_tool.new_tool"},
           {kGemini, R"({"cached_content":"cachedContents/a"})", "prompt"},
           {kGemini, R"({"outputConfig":{"outputUriPrefix":"gs://b"}})", "url_sources"},
           {"/v1beta/models/good:countTokens",
            R"({"generate_content_request":)" + part(R"({"fileData":{}})") + '}', "url_sources"},
           {"/openai/deployments/good/chat/completions", R"({"data_sources":[{"type":"elasticsearch"}]})",
            "data_sources"}}) {
    EXPECT_THAT(outcome({}, path, body), HasSubstr("needs '" + word + '\'')) << body;
    EXPECT_FALSE(guarded({.allow = {word}}, path, body).fault) << body;
  }
  EXPECT_EQ(outcome({}, kGemini, part(R"({"functionCall":{"args":{"fileData":{"a":1,"A":2}}}})")), "good");
}

// Of its input, without the body's bytes and the provider's own text; and of its output.
std::pair<std::int64_t, std::int64_t> bound_of(const std::string& path, const std::string& body) {
  const GuardedBody result = guarded({.allow = {"web_search"}, .max_tokens = 1}, path, body);
  if (result.fault) return {-1, -1};
  return {result.bound.input - body.size() - kHiddenPromptTokens, result.bound.output};
}

TEST(TokenBounds, CoverEveryChoiceOfAnOutput) {
  const std::int64_t unstated = kUnstatedOutputTokens;
  for (const auto& [path, body, output] : std::vector<std::tuple<std::string, std::string, std::int64_t>>{
           {"/v1/messages", R"({"max_tokens":5})", 5},
           {"/v1/messages", R"({"max_tokens":1e6})", 1'000'000},
           {"/v1/messages", R"({"max_tokens":1e999})", std::int64_t{1} << 51},
           {"/v1/messages", R"({"max_tokens":"5"})", -1},
           {"/v1/messages/count_tokens", "{}", 0},
           {"/v1/messages/batches",
            R"({"requests":[{"params":{"max_tokens":5}},{"params":{"max_tokens":6}}]})", 11},
           {"/chat/completions", R"({"max_tokens":7,"max_completion_tokens":5,"n":3})", 21},
           {"/chat/completions", R"({"max_tokens":-1,"max_completion_tokens":5,"n":-2})", unstated},
           {"/chat/completions", R"({"n":2})", 2 * unstated},
           {"/chat/completions", R"({"n":[2]})", -1},
           {"/responses", R"({"max_output_tokens":5})", 5},
           {"/responses", R"({"max_tokens":5})", unstated},
           {"/backend-api/codex/responses", R"({"max_output_tokens":5})", unstated},
           {kConverse, R"({"inferenceConfig":{"maxTokens":5}})", 5},
           {kGemini, R"({"generation_config":{"maxOutputTokens":5,"candidate_count":2}})", 10},
           {kGemini, R"({"generationConfig":[{"candidateCount":8}]})", -1}}) {
    EXPECT_EQ(bound_of(path, body).second, output) << body;
  }
}

TEST(TokenBounds, CoverInputThatIsNotText) {
  const auto source = [](const std::string& text) {
    return R"({"messages":[{"content":[{"type":"document","source":)" + text + "}]}]}";
  };
  // Less the file's own bytes.
  const std::int64_t context = kContextTokens, image = kImageTokens - 6;
  for (
      const auto& [path, body, more] : std::vector<std::tuple<std::string, std::string, std::int64_t>>{
          {"/v1/messages", source(R"({"type":"text","data":"AAAA"})"), 0},
          {"/v1/messages", source(R"({"type":"base64","media_type":"image/png","data":"AAAA"})"), image},
          {"/v1/messages", source(R"({"type":"base64","media_type":"application/pdf","data":"AAAA"})"),
           context - 6},
          {"/v1/messages", source(R"({"type":"file","media_type":"image/png","file_id":"AAAA"})"),
           context - 6},
          {"/v1/messages", R"({"tools":[{"type":"web_search_20250305"}]})", context},
          {"/v1/messages", R"({"tools":[{"type":"tool_search_tool_bm25_20251119"}]})", context},
          {"/responses", R"({"previous_response_id":null})", 0},
          {"/responses", R"({"previous_response_id":"r"})", context},
          {"/responses", R"({"conversation":{"id":"c"}})", context},
          {"/responses", R"({"input":[{"id":"msg_1"}]})", context},
          {"/responses", R"({"input":[{"type":"reasoning","id":"rs_1","call_id":"call_1"}]})", context},
          {"/responses",
           R"({"input":[{"type":"reasoning","id":"rs_1","encrypted_content":"AAAA"},{"id":"m","role":"user"}]})",
           0},
          {"/responses", R"({"input":[{"content":[{"type":"input_image","image_url":"data:image/png,"}]}]})",
           image - 11},
          {kConverse, R"({"messages":[{"content":[{"image":{"source":{"bytes":"AAAA"}}}]}]})", image},
          {kGemini, R"({"contents":{"parts":{"inline_data":{"mime_type":"image/png","data":"AAAA"}}}})",
           image},
          {kGemini, R"({"contents":{"parts":{"inlineData":{"mimeType":"video/mp4","data":"AAAA"}}}})",
           context - 6}}) {
    EXPECT_EQ(bound_of(path, body).first, more) << body;
  }
}

}  // namespace
}  // namespace postern::proxy::llm
