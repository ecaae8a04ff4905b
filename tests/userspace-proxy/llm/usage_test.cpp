// Token counts from the replies of each API, however they are cut.
#include <gmock/gmock.h>

#include "common/base64.hpp"
#include "userspace-proxy/llm/request_body.hpp"
#include "userspace-proxy/llm/usage_chunk.hpp"
#include "userspace-proxy/llm/usage_meter.hpp"

namespace postern::proxy::llm {
namespace {

using Counts = std::vector<std::uint64_t>;

Counts metered(Api api, bool events, std::string_view reply, std::size_t cut = 0) {
  UsageMeter meter(api, reply.starts_with('\0') ? Framing::aws_events
                        : events                ? Framing::events
                                                : Framing::json);
  meter.feed(reply.substr(0, cut));
  meter.feed(reply.substr(cut));
  const auto usage = meter.usage();
  return usage ? Counts{usage->input, usage->output, usage->cache_read, usage->cache_write} : Counts{};
}

const std::string kAnthropicUsage =
    R"("usage":{"input_tokens":10,"cache_creation_input_tokens":40,"cache_read_input_tokens":30,"output_tokens":)";
const std::string kMessageStart =
    "event: message_start\r\ndata: {\"message\":{" + kAnthropicUsage + "1}}}\r\n\r\n: {\"ping\r\n\r\n";

TEST(Usage, IsReadFromEachApiAtEverySplit) {
  const std::string chat =
      R"({"choices":[],"usage": {"prompt_tokens": 80, "completion_tokens": 20, "prompt_tokens_details":{"cached_tokens":30,"cache_write_tokens":40}}})";
  const std::string response =
      R"({"output":[{"text":"\"}\\"}],"usage":{"input_tokens":80,"input_tokens_details":{"cached_tokens":30,"cache_write_tokens":40},"output_tokens":20}})";
  for (const auto& [api, events, reply] : std::vector<std::tuple<Api, bool, std::string>>{
           {Api::messages, false, "{\n" + kAnthropicUsage + "\n20\n}}"},
           {Api::messages, true,
            kMessageStart + "data:{\"usage\":\ndata: {\"input_tokens\":null,\"output_tokens\":20}}\n\n"},
           {Api::chat, false, chat},
           {Api::chat, true, "data: {\"usage\":null}\n\ndata: " + chat + "\n\ndata: [DONE]\n\n"},
           {Api::responses, false, response},
           {Api::responses, true, "data: {\"broken\":[[\r\rdata: {\"response\":" + response + "}\r\r"}}) {
    for (std::size_t cut = 0; cut <= reply.size(); ++cut)
      ASSERT_EQ(metered(api, events, reply, cut), (Counts{10, 20, 30, 40})) << reply << cut;
  }
}

std::string aws_event(const std::string& payload) {
  const auto number = [](std::size_t value) {
    return std::string{0, 0, static_cast<char>(value >> 8U), static_cast<char>(value)};
  };
  const std::string headers = R"({"usage":{"inputTokens":99}})";
  return number(16 + headers.size() + payload.size()) + number(headers.size()) + "crc1" + headers + payload +
         "crc2";
}

TEST(Usage, IsReadFromTheCloudsAtEverySplit) {
  const std::string converse =
      R"({"usage":{"inputTokens":10,"outputTokens":20,"cacheReadInputTokens":30,"cacheWriteInputTokens":40,"totalTokens":100}})";
  const auto chunk = [](const std::string& event) {
    return aws_event(R"({"bytes":")" + to_base64(event) + R"(","p":"ab"})");
  };
  const std::string too_long =
      aws_event(R"({"p":")" + std::string(EventStreamReader::kMaxMessageBytes, 'a') + "\"}");
  const std::string gemini =
      R"({"usageMetadata":{"promptTokenCount":37,"cachedContentTokenCount":30,"toolUsePromptTokenCount":3,)"
      R"("candidatesTokenCount":5,"thoughtsTokenCount":15,"totalTokenCount":60}})";
  const Counts all{10, 20, 30, 40}, unwritten{10, 20, 30, 0};
  for (const auto& [api, events, reply, counts] : std::vector<std::tuple<Api, bool, std::string, Counts>>{
           {Api::converse, false, converse, all},
           {Api::converse, true, aws_event("{") + aws_event("") + too_long + aws_event(converse), all},
           {Api::messages, true,
            chunk(R"({"message":{)" + kAnthropicUsage + "1}}}") + chunk("[\"") +
                chunk(R"({"usage":{"output_tokens":20}})"),
            all},
           {Api::gemini, false, gemini, unwritten},
           {Api::gemini, false, R"([{"usageMetadata":{"promptTokenCount":37}},)" + gemini + "]", unwritten},
           {Api::gemini, true, "data: {}\r\n\r\ndata: " + gemini + "\r\n\r\n", unwritten},
           {Api::chat,
            false,
            R"({"usage":{"prompt_tokens":10,"completion_tokens":5,"total_tokens":30}})",
            {10, 20, 0, 0}}}) {
    for (std::size_t cut = 0; cut <= reply.size(); cut += cut < 200 || cut + 300 > reply.size() ? 1 : 99)
      ASSERT_EQ(metered(api, events, reply, cut), counts) << reply.substr(0, 200) << cut;
  }
  EXPECT_EQ(metered(Api::converse, true, std::string(12, '\0') + aws_event(converse)), Counts{});
  EXPECT_EQ(metered(Api::gemini, false, R"({"candidates":[)" + gemini + "]}"), Counts{});
}

TEST(Usage, IsFinalOnlyOnceNoMoreCanBeUsed) {
  const std::string chat = R"({"usage":{"prompt_tokens":1,"completion_tokens":1}})";
  const std::string gemini = R"("usageMetadata":{"promptTokenCount":1,"totalTokenCount":2}})";
  // Whether it is, if the reply is cut here, and if it ends here.
  for (const auto& [api, data, when_cut, when_ended] : std::vector<std::tuple<Api, std::string, bool, bool>>{
           {Api::messages, R"({"message":{"usage":{"input_tokens":1,"output_tokens":1}}})", false, false},
           {Api::messages, R"({"usage":{"input_tokens":1,"output_tokens":1,"iterations":[)", false, false},
           {Api::messages, R"({"usage":{"input_tokens":1,"output_tokens":1}})", true, true},
           {Api::responses, R"({"response":{"usage":{"input_tokens":0,"output_tokens":0}}})", false, false},
           {Api::responses, R"({"response":{"usage":{"input_tokens":1,"output_tokens":1}}})", true, true},
           {Api::chat, chat, false, true},
           {Api::chat, chat + "\n\ndata: [DONE]", true, true},
           {Api::gemini, R"({"candidates":[{"content":{"finishReason":1}}],)" + gemini, false, false},
           {Api::gemini, R"({"promptFeedback":{"blockReason":"OTHER"},)" + gemini, false, true},
           {Api::gemini, R"({"candidates":[{"finishReason":"STOP"}],)" + gemini, false, true}}) {
    UsageMeter meter(api, Framing::events);
    meter.feed("data: " + data);
    EXPECT_EQ(std::pair(meter.is_final(false), meter.is_final(true)), std::pair(when_cut, when_ended))
        << data;
  }
}

TEST(Usage, CountsAdvisorsAndCompactionsOnceBesideTheTotals) {
  const std::string usage =
      R"("usage":{"input_tokens":3,"output_tokens":4,"iterations":[{"type":"message","input_tokens":1,"output_tokens":1},)"
      R"({"input_tokens":100,"output_tokens":200,"cache_creation":{"type":"message"},"cache_read_input_tokens":7,"type":"advisor_message"},)"
      R"({"type":"compaction","input_tokens":1000,"cache_creation_input_tokens":9},)"
      R"({"type":"message","input_tokens":2,"output_tokens":3}]})";
  const std::string events = "data: {\"message\":{" + usage + "}}\n\ndata: {" + usage + "}\n\n";
  for (std::size_t cut = 0; cut <= usage.size(); ++cut) {
    ASSERT_EQ(metered(Api::messages, false, '{' + usage + '}', cut), (Counts{1103, 204, 7, 9})) << cut;
    ASSERT_EQ(metered(Api::messages, true, events, cut), (Counts{1103, 204, 7, 9})) << cut;
  }
  // The totals leave out a model that declined before a fallback answered.
  EXPECT_EQ(metered(Api::messages, false,
                    R"({"usage":{"iterations":[{"type":"message","input_tokens":5},)"
                    R"({"type":"fallback_message","input_tokens":6}],"input_tokens":6}})"),
            (Counts{11, 0, 0, 0}));
}

TEST(Usage, CannotBeLeftUnaskedByAnotherSpellingOfTrue) {
  for (const char* body :
       {R"({"stream":1})", R"({"stream":"true"})", R"({"stream":true,"stream_options":[]})"})
    EXPECT_TRUE(guard_body({}, {Api::chat}, body).fault) << body;
  EXPECT_FALSE(guard_body({}, {Api::chat}, R"({"stream":false})").fault);
}

TEST(Usage, OfAStreamThatIsCutIsWhatHadBeenStated) {
  EXPECT_EQ(metered(Api::messages, true, kMessageStart + "data: {\"usa"), (Counts{10, 1, 30, 40}));
}

TEST(Usage, CannotBeForgedByTheModelOrTheRequest) {
  for (const std::string reply :
       {R"({"content":[{"input":{"usage":{"input_tokens":5}}}]})",
        R"({"metadata":{"usage":{"input_tokens":5}}})", R"({"text":"\",\"usage\":{\"input_tokens\":5}"})",
        R"({"usage":[{"input_tokens":5}]})"}) {
    EXPECT_EQ(metered(Api::messages, false, reply), Counts{}) << reply;
    EXPECT_EQ(metered(Api::responses, true, "data: " + reply + "\n\n"), Counts{}) << reply;
  }
}

TEST(Usage, IsAskedForInAChatStreamThatWouldNotStateIt) {
  const std::string messages = R"("messages":[{"role":"system","content":"P"}])";
  const std::string asked = R"("stream_options":{"include_usage":true})";
  for (const auto& [body, sent, asks] : std::vector<std::tuple<std::string, std::string, bool>>{
           {R"("stream":true,"messages":[])", R"("stream":true,)" + messages + ',' + asked, true},
           {R"("stream_options":{"include_usage":false},"messages":[],"stream":true)",
            asked + ',' + messages + R"(,"stream":true)", true},
           {R"("stream":true,"messages":[],"stream_options":{})",
            R"("stream":true,)" + messages + ',' + asked, true},
           {R"("stream":true,"messages":[],)" + asked, R"("stream":true,)" + messages + ',' + asked, false},
           {R"("messages":[])", messages, false}}) {
    const GuardedBody guarded = guard_body({.preamble = "P"}, {Api::chat}, '{' + body + '}');
    EXPECT_EQ(guarded.rewritten, '{' + sent + '}');
    EXPECT_EQ(guarded.asks_for_usage, asks) << body;
  }
}

TEST(Usage, OnlyItsOwnChunkIsTakenOutAndNoEventWaits) {
  for (const std::string end : {"\n\n", "\r\n\r\n", "\r\r"}) {
    const std::string first = R"(data: {"choices":[{}],"usage":{"total_tokens":1}})" + end + ": ping" + end;
    const std::string stream =
        first + R"(data: {"choices":[],"usage":{"total_tokens":1}})" + end + "data: [DONE]";
    for (std::size_t cut = 0; cut <= stream.size(); ++cut) {
      UsageChunkFilter filter;
      std::string passed = filter.feed(stream.substr(0, cut));
      ASSERT_TRUE(cut < first.size() || passed.starts_with(first)) << cut;
      passed += filter.feed(stream.substr(cut));
      ASSERT_EQ(passed + filter.finish(), first + "data: [DONE]") << cut;
    }
  }
  const std::string long_event = "data: " + std::string(UsageChunkFilter::kMaxHeldBytes, 'a');
  EXPECT_EQ(UsageChunkFilter().feed(long_event), long_event);
}

}  // namespace
}  // namespace postern::proxy::llm
