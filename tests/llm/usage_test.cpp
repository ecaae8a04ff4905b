// Token counts from the replies of each API, however they are cut.
#include <gmock/gmock.h>

#include "userspace-proxy/llm/usage_meter.hpp"

namespace postern::proxy::llm {
namespace {

using Counts = std::vector<std::uint64_t>;

Counts metered(Api api, bool events, std::string_view reply, std::size_t cut = 0) {
  UsageMeter meter(api, events);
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

}  // namespace
}  // namespace postern::proxy::llm
