// What the model guard makes of a request's body.
#include <gmock/gmock.h>

#include <boost/json/parse.hpp>

#include "userspace-proxy/llm/json_syntax.hpp"
#include "userspace-proxy/llm/request_body.hpp"

namespace postern::proxy::llm {
namespace {

using testing::HasSubstr;

const ModelRoute kMessages{Api::messages}, kChat{Api::chat}, kResponses{Api::responses};
const ModelRoute kBatch{Api::message_batch}, kCodex{.api = Api::responses, .by_codex = true};

Reason verdict(const ModelGuard& guard, const ModelRoute& route, const std::string& body) {
  const GuardedBody result = guard_body(guard, route, body);
  return result.fault ? result.fault->reason : Reason::allowed;
}

std::string with_preamble(const ModelRoute& route, const std::string& body) {
  const GuardedBody result = guard_body({.preamble = "P"}, route, body);
  return result.fault ? result.fault->detail : result.rewritten;
}

TEST(ModelJson, AcceptsWhatHasOneReading) {
  for (const std::string& text :
       std::vector<std::string>{" {} ", "[ ]", "-0.5E+3", R"({"a":{"a":1},"b":[{"a":1},{"a":2}]})",
                                R"(["\\","\"","\ud83d","é€😀"])",
                                R"({"tools":[{"input_schema":{"properties":{"-a":{},"-A":{}}}}]})",
                                std::string(kMostJsonDepth, '[') + std::string(kMostJsonDepth, ']')}) {
    EXPECT_EQ(find_json_flaw(text), std::nullopt) << text;
  }
}

TEST(ModelJson, NamesWhatHasNot) {
  std::string wide = "{";
  for (std::size_t i = 0; i <= kMostJsonKeys; ++i) wide += '"' + std::to_string(i) + "\":0,";
  for (const auto& [text, flaw] :
       std::vector<std::pair<std::string, std::string>>{{R"({"a":1,"b":{},"a":2})", "twice"},
                                                        {R"({"a":1,"\u0061":2})", "twice"},
                                                        {R"({"model":1,"MODEL":2})", "twice"},
                                                        {R"({"tools":1,"toolſ":2})", "twice"},
                                                        {R"({"😀":1,"\ud83d\ude00":2})", "twice"},
                                                        {R"({"é":1,"\u00e9":2})", "twice"},
                                                        {R"({"x":{"input":{"a":1,"a":2}}})", "twice"},
                                                        {R"({"a\u0000":1})", "zero"},
                                                        {R"({"a\ud800":1})", "broken"},
                                                        {"\"\xff\"", "UTF-8"},
                                                        {"\"\xc0\xa2\"", "UTF-8"},
                                                        {"\"\xed\xa0\x80\"", "UTF-8"},
                                                        {"\"\xe2\x82\"", "UTF-8"},
                                                        {"{}{}", "bytes follow"},
                                                        {"01", "bytes follow"},
                                                        {std::string(100000, '['), "deeply"},
                                                        {wide, "too many"},
                                                        {"", "not JSON"},
                                                        {"\xef\xbb\xbf{}", "not JSON"},
                                                        {"[1,]", "not JSON"},
                                                        {R"({"a":1,})", "not JSON"},
                                                        {"[NaN]", "not JSON"},
                                                        {"[1.]", "not JSON"},
                                                        {"\"\n\"", "not JSON"},
                                                        {R"("\x41")", "not JSON"},
                                                        {R"("\u12")", "not JSON"},
                                                        {"{/**/}", "not JSON"}}) {
    EXPECT_THAT(find_json_flaw(text).value_or(""), HasSubstr(flaw)) << text.substr(0, 60);
  }
}

TEST(Preamble, IsTheLastSystemBlockAndAllElseKeepsItsBytes) {
  const std::string block = R"({"type":"text","text":"P"})";
  const std::string start =
      R"( { "seed":123456789012345678901234567890, "syst\u0065m" : [{"text":"a\\","cache_control":{"type":"ephemeral"}} )";
  EXPECT_EQ(with_preamble(kMessages, start + "], \"top_p\":1.10}\n"),
            start + ',' + block + "], \"top_p\":1.10}\n");
  EXPECT_EQ(with_preamble(kMessages, R"({"system":"a\n"})"),
            R"({"system":[{"type":"text","text":"a\n"},)" + block + "]}");
  for (const std::string none : {"{}", R"({"system":null})", R"({"system":" "})", R"({"system":[]})"})
    EXPECT_EQ(with_preamble(kMessages, none), R"({"system":[)" + block + "]}");
  EXPECT_EQ(with_preamble(kBatch, R"({"requests":[{"params":{}},{"params":{"top_k":1}}]})"),
            R"({"requests":[{"params":{"system":[)" + block + R"(]}},{"params":{"top_k":1,"system":[)" +
                block + "]}}]}");
}

TEST(Preamble, LeadsOpenAisMessagesOrInstructions) {
  EXPECT_EQ(with_preamble(kChat, R"({"messages":[{"role":"user"}]})"),
            R"({"messages":[{"role":"system","content":"P"},{"role":"user"}]})");
  EXPECT_EQ(with_preamble(kChat, R"({"messages":[]})"), R"({"messages":[{"role":"system","content":"P"}]})");
  EXPECT_EQ(with_preamble(kResponses, R"({"instructions":"a"})"), R"({"instructions":"P\n\na"})");
  EXPECT_EQ(with_preamble(kResponses, R"({"previous_response_id":"r"})"),
            R"({"previous_response_id":"r","instructions":"P"})");
}

TEST(Preamble, LeavesCodexsInstructionsAloneUnlessAnItemCouldBeDropped) {
  const std::string item =
      R"({"type":"message","role":"developer","content":[{"type":"input_text","text":"P"}]})";
  EXPECT_EQ(with_preamble(kCodex, R"({"instructions":"a","input":[{}]})"),
            R"({"instructions":"a","input":[)" + item + ",{}]}");
  for (const std::string before : {R"({"type":"additional_tools"})", R"({},{"type":"compaction"})"})
    EXPECT_EQ(with_preamble(kCodex, R"({"input":[)" + before + ",{}]}"),
              R"({"input":[)" + before + ',' + item + ",{}]}");
  EXPECT_EQ(with_preamble(kCodex, R"({"input":[{}],"truncation":"auto"})"),
            R"({"input":[{}],"truncation":"auto","instructions":"P"})");
}

TEST(Preamble, StaysText) {
  const std::string text = "\"}],\\ é\n\t\x01";
  const auto sent = boost::json::parse(guard_body({.preamble = text}, kResponses, "{}").rewritten);
  EXPECT_EQ(sent.at("instructions").as_string(), text);
}

TEST(Preamble, CannotBeShadowedOrLeftWithNoPlace) {
  const ModelGuard guard{.preamble = "P"};
  for (const std::string body : {R"({"System":null})", R"({"sys_tem":0})", R"({"system":{}})", "[]", "1"})
    EXPECT_EQ(verdict(guard, kMessages, body), Reason::model_request_unreadable) << body;
  EXPECT_EQ(verdict(guard, kChat, R"({"messages":"a"})"), Reason::model_request_unreadable);
  EXPECT_EQ(verdict(guard, kResponses, R"({"instructions":[]})"), Reason::model_request_unreadable);
  EXPECT_EQ(verdict(guard, kBatch, R"({"requests":[{}]})"), Reason::model_request_unreadable);
  std::string batch = R"({"requests":[{"params":{}})";
  for (int i = 0; i < 200; ++i) batch += R"(,{"params":{}})";
  EXPECT_EQ(verdict(guard, kBatch, batch + "]}"), Reason::allowed);
  EXPECT_EQ(verdict({.preamble = std::string(65536, 'p')}, kBatch, batch + "]}"),
            Reason::model_request_too_large);
}

TEST(Models, AreAnAllowListWhereverOneIsNamed) {
  const ModelGuard guard{.models = {"claude-*-4*", "gpt-5"}, .allow = {"advisor", "fallbacks"}};
  const auto of = [&](const std::string& model) {
    return verdict(guard, kChat, R"({"model":")" + model + "\"}");
  };
  for (const char* model : {"gpt-5", "gpt\\u002d5", "claude-opus-4", "claude-a-b-4-5[1m]"})
    EXPECT_EQ(of(model), Reason::allowed) << model;
  for (const char* model :
       {"", "gpt-5-pro", "GPT-5", "claude-4", "claude-opus-4,o1", "claude-x-4/../o1", "gpt-5\\u0000"})
    EXPECT_EQ(of(model), Reason::model_not_allowed) << model;
  EXPECT_EQ(verdict(guard, kChat, "{}"), Reason::model_not_allowed);
  EXPECT_EQ(verdict(guard, {.api = Api::chat, .deployment = "o1"}, R"({"model":"gpt-5"})"),
            Reason::model_not_allowed);
  EXPECT_EQ(verdict(guard, {.api = Api::chat, .deployment = "gpt-5"}, "{}"), Reason::allowed);
  for (const auto& [model, reason] :
       {std::pair{"gpt-5", Reason::allowed}, {"o1", Reason::model_not_allowed}}) {
    const std::string named = R"("model":")" + std::string(model) + '"';
    EXPECT_EQ(verdict(guard, kMessages, R"({"model":"gpt-5","fallbacks":[{)" + named + "}]}"), reason);
    EXPECT_EQ(
        verdict(guard, kMessages, R"({"model":"gpt-5","tools":[{"type":"advisor_20260301",)" + named + "}]}"),
        reason);
    EXPECT_EQ(
        verdict(guard, kBatch, R"({"requests":[{"params":{"model":"gpt-5"}},{"params":{)" + named + "}}]}"),
        reason);
  }
}

std::string said(const std::string& block) {
  return R"("messages":[{"role":"user","content":[)" + block + "]}]";
}

TEST(ProviderFetch, IsRefusedUntilItsFeatureIsListed) {
  const std::string image = R"({"type":"image","source":{"type":"url","url":"https://x.test/"}})";
  for (const auto& [route, fields, feature] : std::vector<std::tuple<ModelRoute, std::string, std::string>>{
           {kMessages, R"("tools":[{"name":"a"},{"type":"web_search_20250305"}])", "web_search"},
           {kMessages, R"("tools":[{"type":"web_fetch_20260318"}])", "web_fetch"},
           {kMessages, R"("tools":[{"type":"code_execution_20250825"}])", "code_execution"},
           {kMessages, R"("tools":[{"type":"new_thing_20300101"}])", "new_thing"},
           {kMessages, R"("container":"c")", "code_execution"},
           {kMessages, R"("mcp_servers":[{"url":"https://x.test"}],"tools":[{"type":"mcp_toolset"}])", "mcp"},
           {kMessages, said(image), "url_sources"},
           {kMessages,
            said(R"({"type":"tool_result","content":[{"source":{"type":"content","content":[)" + image +
                 "]}}]}"),
            "url_sources"},
           {kMessages, said(R"({"source":{"type":"base64","data":"https\u003a//x.test"}})"), "url_sources"},
           {kMessages,
            said(R"({"type":"tool_addition","tool":{"definition":{"type":"web_fetch_20250910"}}})"),
            "web_fetch"},
           {kBatch, R"("requests":[{"params":{)" + said(image) + "}}]", "url_sources"},
           {kChat, R"("web_search_options":{})", "web_search"},
           {kChat, R"("model":"gpt-4o-search-preview")", "web_search"},
           {kChat, R"("model":"openai/gpt-5:online")", "web_search"},
           {kChat, said(R"({"image_url":{"url":"https://x.test"}})"), "url_sources"},
           {kChat, said(R"({"imageUrl":"//x.test"})"), "url_sources"},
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
           {kResponses, R"("tools":[{"type":"web_search","external_web_access":false}])",
            "cached_web_search"},
           {kResponses, R"("tool_choice":{"type":"web_search_preview"})", "web_search"},
           {kResponses, R"("tools":[{"type":"namespace","tools":[{"type":"mcp"}]}])", "mcp"},
           {kResponses, R"("tools":[{"type":"shell","environment":{"type":"container_auto"}}])",
            "code_execution"},
           {kResponses, R"("input":[{"type":"additional_tools","tools":[{"type":"code_interpreter"}]}])",
            "code_execution"},
           {kResponses, R"("input":[{"output":[{"type":"input_file","file_url":"https://x.test"}]}])",
            "url_sources"},
           {kResponses, R"("prompt":{"id":"p"})", "prompt"}}) {
    const GuardedBody refused = guard_body({.allow = {"other"}}, route, '{' + fields + '}');
    ASSERT_TRUE(refused.fault) << fields;
    EXPECT_EQ(refused.fault->reason, Reason::provider_fetch) << fields;
    EXPECT_THAT(refused.fault->detail, HasSubstr("needs '" + feature + "'"));
    EXPECT_EQ(verdict({.allow = {feature}}, route, '{' + fields + '}'), Reason::allowed) << fields;
  }
}

TEST(ProviderFetch, OneFeatureOpensNoOther) {
  EXPECT_EQ(verdict({.allow = {"cached_web_search"}}, kResponses, R"({"tools":[{"type":"web_search"}]})"),
            Reason::provider_fetch);
  EXPECT_EQ(verdict({.allow = {"prompt"}}, kResponses,
                    R"({"prompt":{"variables":{"input":{"image_url":"https://x.test"}}}})"),
            Reason::provider_fetch);
  EXPECT_EQ(verdict({.allow = {"fallbacks"}}, kChat, R"({"fallbacks":[{"model":"a","messages":[]}]})"),
            Reason::model_request_unreadable);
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
          {kMessages, said(R"({"content":[{"type":"web_search_result","url":"https://x.test"}]})")},
          {kMessages,
           R"("tools":[{"name":"web_search","input_schema":{"url":"https://x.test"}},{"type":"bash_20250124"}])"},
          {kMessages,
           R"("safeguards":[{}],"mcp_servers":[],"container":null,"metadata":{"user_id":"{\"a\":1}"})"},
          {kChat, said(R"({"image_url":{"url":"data:image/png;base64,QUJD"}})")},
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
