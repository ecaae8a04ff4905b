// What each level of a request may hold, and which word under `allow` admits more.
#include "tests/userspace-proxy/llm/verdicts.hpp"

namespace postern::proxy::llm {
namespace {

using testing::HasSubstr;
using Needs = std::vector<std::tuple<ModelRoute, std::string, std::string>>;

void expect_needs(const Needs& cases) {
  for (const auto& [route, fields, word] : cases) {
    const GuardedBody refused = guard_body({.allow = {"other"}}, route, '{' + fields + '}');
    const Fault fault = refused.fault.value_or(Fault{});
    EXPECT_EQ(fault.reason, Reason::provider_fetch) << fields;
    EXPECT_THAT(fault.detail, HasSubstr("needs '" + word + "'")) << fields;
    EXPECT_EQ(verdict({.allow = {word}}, route, '{' + fields + '}'), Reason::allowed) << fields;
  }
}

std::string said(const std::string& block) {
  return R"("messages":[{"role":"user","content":[)" + block + "]}]";
}

TEST(ProviderFetch, IsRefusedUntilItsFeatureIsListed) {
  const std::string image = R"({"type":"image","source":{"type":"url","url":"https://x.test/"}})";
  expect_needs(
      {{kMessages, R"("tools":[{"name":"a"},{"type":"web_search_20250305"}])", "web_search"},
       {kMessages, R"("tools":[{"type":"web_fetch_20260318"}])", "web_fetch"},
       {kMessages, R"("tools":[{"type":"code_execution_20250825"}])", "code_execution"},
       {kMessages, R"("tools":[{"type":"new_thing_20300101"}])", "new_thing"},
       {kMessages, R"("container":"c")", "code_execution"},
       {kMessages, R"("mcp_servers":[{"url":"https://x.test"}],"tools":[{"type":"mcp_toolset"}])", "mcp"},
       {kMessages, said(image), "url_sources"},
       {kMessages,
        said(R"({"type":"tool_result","content":[{"type":"document","source":{"type":"content","content":[)" +
             image + "]}}]}"),
        "url_sources"},
       {kMessages, said(R"({"type":"image","source":{"type":"base64","data":"https\u003a//x.test"}})"),
        "url_sources"},
       {kMessages, said(R"({"type":"tool_addition","tool":{"definition":{"type":"web_fetch_20250910"}}})"),
        "web_fetch"},
       {kBatch, R"("requests":[{"params":{)" + said(image) + "}}]", "url_sources"},
       {kChat, R"("web_search_options":{})", "web_search"},
       {kChat, R"("model":"gpt-4o-search-preview")", "web_search"},
       {kChat, R"("model":"openai/gpt-5:online")", "web_search"},
       {kChat, said(R"({"type":"image_url","image_url":{"url":"https://x.test"}})"), "url_sources"},
       {kChat, said(R"({"type":"video_url","video_url":"//x.test"})"), "url_sources"},
       {kChat, said(R"({"type":"file","file":{"file_id":"https://x.test"}})"), "url_sources"},
       {kChat, R"("tools":[{"urlContext":{}}])", "untyped_tools"},
       {kChat, R"("api_base":"https://x.test")", "api_base"},
       {kChat, R"("extra_body":{"model":"o1"})", "extra_body"},
       {kChat, R"("fallbacks":["o1"])", "fallbacks"},
       {kChat, R"("success_callback":["langfuse"])", "success_callback"},
       {kChat, R"("enable_search":1)", "enable_search"},
       {kChat, R"("metadata":{"langfuse_host":"https://x.test"})", "metadata"},
       {kResponses, R"("model":"o3-deep-research")", "web_search"},
       {kResponses, R"("tools":[{"type":"web_search_preview_2025_03_11"}])", "web_search"},
       {kResponses, R"("tools":[{"type":"web_search","external_web_access":false}])", "cached_web_search"},
       {kResponses, R"("tool_choice":{"type":"web_search_preview"})", "web_search"},
       {kResponses, R"("tools":[{"type":"namespace","tools":[{"type":"mcp"}]}])", "mcp"},
       {kResponses, R"("tools":[{"type":"shell","environment":{"type":"container_auto"}}])",
        "code_execution"},
       {kResponses, R"("input":[{"type":"additional_tools","tools":[{"type":"code_interpreter"}]}])",
        "code_execution"},
       {kResponses,
        R"("input":[{"type":"function_call_output","output":[{"type":"input_file","file_url":"https://x.test"}]}])",
        "url_sources"},
       {kResponses, R"("prompt":{"id":"p"})", "prompt"}});
}

TEST(AllowList, HoldsAtEveryLevel) {
  expect_needs(
      {{kChat, R"("input_cost_per_token":0)", "input_cost_per_token"},
       {kMessages, R"("num_retries":99)", "num_retries"},
       {kResponses, R"("caching":false)", "caching"},
       {kChat, R"("guardrails":[])", "guardrails"},
       {kChat, R"("api_key":null)", "api_key"},
       {kChat, R"("$":"a")", "$"},
       {kChat, R"("user":{"a":1})", "user"},
       {kChat, R"("tools":[{"type":"function","urlContext":{}}])", "tool.urlContext"},
       {kChat, R"("tools":[{"type":"function","googleSearch":null}])", "tool.googleSearch"},
       {kChat, R"("tools":[{"type":"function","function":{"name":"a","b":1}}])", "function.b"},
       {kChat, R"("tool_choice":{"type":"allowed_tools","allowed_tools":{"tools":[{"type":"mcp"}]}})", "mcp"},
       {kChat, R"("response_format":{"type":"json_schema","json_schema":{"b":1}})", "format.b"},
       {kChat, R"("messages":[{"role":"user","b":false}])", "message.b"},
       {kChat, said(R"({"type":"text","b":1})"), "part.b"},
       {kChat, said(R"({"type":"text","image_url":"data:,"})"), "part.image_url"},
       {kChat, said(R"({"image_url":"https://x.test"})"), "part.untyped"},
       {kMessages, said(R"({"type":"new_block"})"), "block.new_block"},
       {kMessages, said(R"({"type":"image","source":{"type":"s3"}})"), "source.s3"},
       {kMessages, R"("tools":[{"name":"a","urlContext":{}}])", "tool.urlContext"},
       {kMessages, R"("thinking":{"type":"enabled","b":1})", "thinking.b"},
       {kBatch, R"("requests":[{"params":{"rpm":1}}])", "rpm"},
       {kResponses, R"("input":[{"type":"function_call","b":"c"}])", "item.b"},
       {kResponses, R"("reasoning":{"b":1})", "reasoning.b"}});
}

TEST(AllowList, KnowsWhatLiteLlmMakesOfDefinedFields) {
  const std::string image = R"([{"type":"image","source":{"type":"url","url":"https://x.test"}}])";
  expect_needs(
      {{kMessages, R"("tools":[{"name":"web_search","input_schema":{}}])", "client_web_search"},
       {kMessages, R"("tools":[{"type":"bash_20250124","name":"web\u005fsearch"}])", "client_web_search"},
       {kResponses, R"("tools":[{"type":"function","name":"web_search"}])", "client_web_search"},
       {kChat, R"("tools":[{"type":"function","function":{"name":"litellm_web_search"}}])", "web_search"},
       {kChat, R"("functions":[{"name":"litellm_code_execution"}])", "code_execution"},
       {kMessages, said(R"({"type":"container_upload","file_id":"f"})"), "code_execution"},
       {kChat, R"("model":"huggingface/https://x.test")", "url_sources"},
       {kChat, R"("messages":[{"thinking_blocks":)" + image + "}]", "url_sources"},
       {kChat, R"("messages":[{"provider_specific_fields":{"compaction_blocks":)" + image + "}}]",
        "url_sources"}});
}

TEST(AllowList, LeavesMetadataFreeButForWhatAGatewayActsOn) {
  for (const std::string key :
       {"langfuse_secret_key", "Langsmith-Api-Key", "gcs_bucket_name", "turn_off_message_logging",
        "disable_global_guardrails", "tags", "user_api_key_team_id", "model_group", "_private"}) {
    const std::string fields = R"("metadata":{")" + key + R"(":"s"})";
    expect_needs(
        {{kChat, fields, "metadata"}, {kMessages, fields, "metadata"}, {kResponses, fields, "metadata"}});
    EXPECT_EQ(verdict({.allow = {"metadata." + key}}, kChat, '{' + fields + '}'), Reason::allowed);
  }
  expect_needs({{kChat, R"("metadata":"{}")", "metadata"}, {kChat, R"("metadata":{"a":{}})", "metadata"}});
  EXPECT_EQ(verdict({}, kChat,
                    R"({"metadata":{"user_id":"u","host":"db-1","pillar":"a","run":7,"session_id":"s"}})"),
            Reason::allowed);
}

TEST(AllowList, KeepsTheOtherNamesOfAFeature) {
  for (const auto& [word, fields] : std::vector<std::pair<std::string, std::string>>{
           {"mcp_servers", R"("mcp_servers":[{"url":"https://x.test"}])"},
           {"container", R"("container":"c")"},
           {"shell", R"("tools":[{"type":"shell","environment":{"type":"container_auto"}}])"},
           {"code_interpreter", R"("tools":[{"type":"code_interpreter","container":{"type":"auto"}}])"},
           {"file_search", R"("tools":[{"type":"file_search","vector_store_ids":["v"]}])"},
           {"web_fetch_20250910", R"("tools":[{"type":"web_fetch_20250910"}])"},
           {"web_search",
            R"("tools":[{"type":"web_search","external_web_access":false},{"name":"web_search"}])"}}) {
    EXPECT_EQ(verdict({}, kMessages, '{' + fields + '}'), Reason::provider_fetch) << fields;
    EXPECT_EQ(verdict({.allow = {word}}, kMessages, '{' + fields + '}'), Reason::allowed) << fields;
  }
}

TEST(AllowList, BoundsTheDepthOfContent) {
  const auto nested = [](std::size_t depth) {
    return R"({"messages":)" + std::string(depth, '[') + std::string(depth, ']') + '}';
  };
  EXPECT_EQ(verdict({}, kChat, nested(20)), Reason::allowed);
  EXPECT_EQ(verdict({}, kChat, nested(30)), Reason::model_request_unreadable);
}

TEST(ProviderFetch, OneFeatureOpensNoOther) {
  EXPECT_EQ(verdict({.allow = {"cached_web_search"}}, kResponses, R"({"tools":[{"type":"web_search"}]})"),
            Reason::provider_fetch);
  EXPECT_EQ(
      verdict({.allow = {"prompt"}}, kResponses,
              R"({"prompt":{"variables":{"input":{"type":"input_image","image_url":"https://x.test"}}}})"),
      Reason::provider_fetch);
  for (const std::string change : {R"("messages":[])", R"("fallbacks":["o1"])"}) {
    EXPECT_EQ(verdict({.allow = {"fallbacks"}}, kChat, R"({"fallbacks":[{"model":"a",)" + change + "}]}"),
              Reason::provider_fetch);
  }
  for (const std::string tool : {R"("type":"web_search","urlContext":{})", R"("type":"web_fetch_20250910")"})
    EXPECT_EQ(verdict({.allow = {"web_search"}}, kChat, R"({"tools":[{)" + tool + "}]}"),
              Reason::provider_fetch);
  EXPECT_EQ(
      verdict({.allow = {"client_web_search"}}, kMessages, R"({"tools":[{"type":"web_search_20250305"}]})"),
      Reason::provider_fetch);
  EXPECT_EQ(verdict({}, kMessages, R"({"tools":[{"name":"a","Type":"web_search_20250305"}]})"),
            Reason::model_request_unreadable);
}

TEST(ProviderFetch, IsNotSeenInTextOrInWhatTheClientRuns) {
  for (
      const auto& [route, fields] : std::vector<std::pair<ModelRoute, std::string>>{
          {kMessages,
           said(R"({"type":"text","text":"https://x.test","citations":[{"url":"https://x.test"}]})")},
          {kMessages,
           said(R"({"type":"tool_use","input":{"url":"https://x.test","tools":[{"type":"mcp"}]}})")},
          {kMessages, said(R"({"type":"document","source":{"type":"text","data":"https://x.test"}})")},
          {kMessages, said(R"({"type":"image","source":{"type":"base64","data":"QUJD"}})")},
          {kMessages, said(R"({"type":"search_result","source":"https://x.test"})")},
          {kMessages,
           said(
               R"({"type":"web_search_tool_result","content":[{"type":"web_search_result","url":"https://x.test"}]})")},
          {kMessages,
           R"("tools":[{"name":"WebSearch","input_schema":{"url":"https://x.test"}},{"type":"bash_20250124"}])"},
          {kMessages,
           R"("safeguards":[{}],"mcp_servers":[],"container":null,"metadata":{"user_id":"{\"a\":1}"})"},
          {kChat, said(R"({"type":"image_url","image_url":{"url":"data:image/png;base64,QUJD"}})")},
          {kChat,
           R"("tools":[{"type":"function","function":{"name":"web_search","parameters":{"url":"a:b"}}}])"},
          {kChat,
           R"("messages":[{"role":"assistant","reasoning_content":"a","refusal":null,"new_in_a_reply":null}])"},
          {kResponses,
           R"("background_options":{"completion_window":"2h"},"storage_routing":{"routing_key":"k"})"},
          {kResponses, R"("tools":[{"type":"clock"},{"type":"video_read","execution":"client"}])"},
          {kChat, R"("min_p":0.1,"model":"research-7b","metadata":{"page":"https://x.test"})"},
          {kResponses, R"("tools":[{"type":"function"},{"type":"shell","environment":{"type":"local"}}])"},
          {kResponses, R"("input":[{"type":"web_search_call","action":{"url":"https://x.test"}}])"}}) {
    const GuardedBody result = guard_body({}, route, '{' + fields + '}');
    EXPECT_FALSE(result.fault) << fields << result.fault.value_or(Fault{}).detail;
    EXPECT_EQ(result.rewritten, "");
  }
}

}  // namespace
}  // namespace postern::proxy::llm
