// What the model guard makes of a request's body.
#include <gmock/gmock.h>

#include <boost/json/parse.hpp>

#include "tests/userspace-proxy/llm/verdicts.hpp"
#include "userspace-proxy/json/syntax.hpp"

namespace postern::proxy::llm {
namespace {

using testing::HasSubstr;

std::string with_preamble(const ModelRoute& route, const std::string& body) {
  const GuardedBody result = guard_body({.preamble = "P"}, route, body);
  return result.fault ? result.fault->detail : result.rewritten;
}

TEST(ModelJson, AcceptsWhatHasOneReading) {
  for (const std::string& text :
       std::vector<std::string>{" {} ", "[ ]", "-0.5E+3", R"({"a":{"a":1},"b":[{"a":1},{"a":2}]})",
                                R"(["\\","\"","\ud83d","é€😀"])",
                                R"({"tools":[{"input_schema":{"properties":{"-a":{},"-A":{}}}}]})",
                                std::string(kMaxJsonDepth, '[') + std::string(kMaxJsonDepth, ']')}) {
    EXPECT_EQ(find_json_flaw(text), std::nullopt) << text;
  }
}

TEST(ModelJson, NamesWhatHasNot) {
  std::string wide = "{";
  for (std::size_t i = 0; i <= kMaxJsonKeys; ++i) wide += '"' + std::to_string(i) + "\":0,";
  for (const auto& [text, flaw] : std::vector<std::pair<std::string, std::string>>{
           {R"({"a":1,"b":{},"a":2})", "twice"},
           {R"({"a":1,"\u0061":2})", "twice"},
           {R"({"a":1,"b":1,"c":1,"d":1,"e":1,"f":1,"g":1,"h":1,"a":1})", "twice"},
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

TEST(ModelJson, IsReadAlikeWhereverAnEscapeOrAFlawLies) {
  for (std::size_t place = 0; place < 40; ++place) {
    const std::string before(place, 'a'), after(40 - place, 'b');
    const std::string text =
        R"({")" + before + R"(\"":[")" + before + R"(\\\"]é)" + after + R"(",-1], "n" :2})";
    JsonOutline outline;
    ASSERT_EQ(find_json_flaw(text, &outline), std::nullopt);
    for (const Json root : {Json::root_of(text), Json::root_of(text, &outline)}) {
      Children each(root);
      ASSERT_TRUE(each.next() && each.key() == before + '"');
      Children items(each.value());
      EXPECT_TRUE(items.next() && items.value().string() == before + "\\\"]é" + after);
      EXPECT_TRUE(items.next() && items.value().text() == "-1" && !items.next());
      EXPECT_TRUE(each.next() && each.key() == "n" && each.value().text() == "2" && !each.next());
    }
    for (const char* flaw : {"\n", "\xff", "\\x"})
      EXPECT_TRUE(find_json_flaw('"' + before + flaw + after + '"')) << place;
  }
}

TEST(ModelJson, IsReadToItsEndOnceTheOutlineIsFull) {
  std::string body = R"({"messages":[)";
  for (int i = 0; i < 140'000; ++i) body += R"({"role":"user","content":"a short turn"},)";
  EXPECT_EQ(verdict({}, kMessages, body + "{}]}"), Reason::allowed);
  EXPECT_EQ(verdict({}, kMessages, body + R"({"role":"user","unknown":"a short turn"}]})"),
            Reason::provider_fetch);
}

TEST(Preamble, IsTheLastSystemBlockAndAllElseKeepsItsBytes) {
  const std::string block = R"({"type":"text","text":"P"})";
  const std::string start =
      R"( { "top_k":123456789012345678901234567890, "syst\u0065m" : [{"type":"text","text":"a\\","cache_control":{"type":"ephemeral"}} )";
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

TEST(Preamble, JoinsTheClientsSystemMessage) {
  for (const auto& [message, joined] : std::vector<std::pair<std::string, std::string>>{
           {R"({"role":"system","content":"a"})", R"({"role":"system","content":"P\n\na"})"},
           {R"({"content":"","role":"developer"})", R"({"content":"P","role":"developer"})"},
           {R"({"role":"system"})", R"({"role":"system","content":"P"})"},
           {R"({"role":"system","content":[]})",
            R"({"role":"system","content":[{"type":"text","text":"P"}]})"},
           {R"({"role":"system","content":[{"type":"text","text":"a"}]})",
            R"({"role":"system","content":[{"type":"text","text":"P"},{"type":"text","text":"a"}]})"}}) {
    EXPECT_EQ(with_preamble(kChat, R"({"messages":[)" + message + R"(,{"role":"user"}]})"),
              R"({"messages":[)" + joined + R"(,{"role":"user"}]})");
  }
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
    EXPECT_NE(verdict(guard, kMessages, body), Reason::allowed) << body;
  EXPECT_EQ(verdict({.preamble = "P", .allow = {"System"}}, kMessages, R"({"System":null})"),
            Reason::model_request_unreadable);
  for (const std::string messages : {"{}", R"([{"role":"system","content":{"type":"text"}}])"})
    EXPECT_EQ(verdict(guard, kChat, R"({"messages":)" + messages + '}'), Reason::model_request_unreadable);
  EXPECT_EQ(verdict(guard, kResponses, R"({"instructions":[]})"), Reason::model_request_unreadable);
  EXPECT_EQ(verdict(guard, kBatch, R"({"requests":[{}]})"), Reason::model_request_unreadable);
  std::string batch = R"({"requests":[{"params":{}})";
  for (int i = 0; i < 200; ++i) batch += R"(,{"params":{}})";
  EXPECT_EQ(verdict(guard, kBatch, batch + "]}"), Reason::allowed);
  EXPECT_EQ(verdict({.preamble = std::string(65536, 'p')}, kBatch, batch + "]}"),
            Reason::model_request_too_large);
}

TEST(ModelJson, ATypeHasOneSpellingWhereverItStands) {
  const auto of = [](const std::string& block) {
    return verdict({.allow = {"block.new"}}, kMessages, R"({"system":[)" + block + "]}");
  };
  EXPECT_EQ(of(R"({"type":"text","other":null})"), Reason::allowed);
  for (const char* block : {R"({"type":"text","other":null,"_type":null})", R"({"ty_pe":null,"type":"text"})",
                            R"({"type":"new","_type":"image"})"})
    EXPECT_EQ(of(block), Reason::model_request_unreadable) << block;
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

}  // namespace
}  // namespace postern::proxy::llm
