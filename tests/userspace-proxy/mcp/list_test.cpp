// What is cut out of list replies, and what stays byte for byte.
#include <gmock/gmock.h>

#include "tests/userspace-proxy/mcp/messages.hpp"
#include "userspace-proxy/mcp/list_filter.hpp"

namespace postern::rig {
namespace {

struct Sieve {
  explicit Sieve(bool events)
      : filter(events, [](const Operation& listed) { return listed.name.starts_with("ok"); }, entry) {}

  std::string feed(std::string_view bytes) {
    std::string passed;
    EXPECT_FALSE(filter.feed(bytes, passed));
    return passed;
  }

  std::size_t held = 0;
  proxy::HeldBody entry{held, Limits{}, proxy::mcp::kMaxEntryBytes, Reason::unscannable_reply};
  proxy::mcp::ListFilter filter;
};

void expect_filtered(bool events, std::string_view reply, std::string_view expected) {
  for (std::size_t split = 0; split < reply.size(); ++split) {
    Sieve sieve(events);
    const std::string first = sieve.feed(reply.substr(0, split));
    ASSERT_EQ(first + sieve.feed(reply.substr(split)), expected) << "split at " << split;
  }
}

TEST(McpLists, AnyChoiceOfEntriesLeavesValidJson) {
  for (unsigned choice = 0; choice < 8; ++choice) {
    std::string all, kept;
    for (unsigned place = 0; place < 3; ++place) {
      const bool keeps = (choice >> place & 1U) != 0;
      const std::string entry =
          fmt::format(R"({{"s":{{"name":"{}","x":["}}\"\\"]}},"name":"{}{}","n":1.0e0}})",
                      keeps ? "no" : "ok", keeps ? "ok" : "no", place);
      all += (all.empty() ? "" : ",") + entry;
      if (keeps) kept += (kept.empty() ? "" : ",") + entry;
    }
    expect_filtered(false, tool_list(all), tool_list(kept));
  }
}

TEST(McpLists, EachKindIsJudgedByItsOwnKey) {
  expect_filtered(false,
                  R"([{"result":{"resources":[{"uri":"no","name":"ok"},{"uri":"ok","name":"no"}]}},)"
                  R"({"r\u0065sult": {"resourceTemplates" : [ {"uriTemplate":"ok{/a}"} , {"uri":"ok"} ],)"
                  R"("prompts":[{"name":"no"},{"n\u0061me":"\u006fk"}]}}])",
                  R"([{"result":{"resources":[{"uri":"ok","name":"no"}]}},)"
                  R"({"r\u0065sult": {"resourceTemplates" : [ {"uriTemplate":"ok{/a}"}  ],)"
                  R"("prompts":[{"n\u0061me":"\u006fk"}]}}])");
}

TEST(McpLists, AnEntryWithoutOneAllowedNameIsCut) {
  expect_filtered(false,
                  tool_list(R"(1,"ok",[{"name":"ok"}],{},{"name":["ok"]},{"name":"ok","name":"no"},)"
                            R"({"name":"no","name":"ok"},{"name":"ok\x"},{"name":"ok"},null)"),
                  tool_list(R"({"name":"ok"})"));
  EXPECT_EQ(Sieve(false).feed(tool_list(R"({"name":"ok)" + std::string(9000, 'a') + "\"}")), tool_list(""));
}

TEST(McpLists, OtherArraysStay) {
  for (const char* reply :
       {R"({"result":{"structuredContent":{"tools":[{"name":"no"}]},"a":"tools","b":[1]}})",
        R"({"method":"sampling/createMessage","params":{"tools":[{"name":"no"}]}})",
        R"({"result":{"tools":{"a":[1]}},"error":{"tools":[1]}})", "<html>]}\""}) {
    expect_filtered(false, reply, reply);
  }
}

TEST(McpLists, EventsKeepTheirFramingWithAnyLineEnding) {
  for (const char* ending : {"\n", "\r", "\r\n"}) {
    const auto lines = [&](std::string_view text) {
      std::string stream;
      for (const char c : text) stream += c == '|' ? ending : std::string(1, c);
      return stream;
    };
    expect_filtered(
        true,
        lines("\ufeff"
              R"(data:{"result":{"tools":[{"name":|id: 4|: "{|data|data: "no"},|data: {"name"|data:)"
              R"(:"ok"}]}}||event: message|data: {"result":{"tools":[{"name":"ok"||)"
              R"(database: {"result":{"tools":[1]}}||data: {"result":{"tools":[1]}}||)"),
        lines("\ufeff"
              R"(data:{"result":{"tools":[|id: 4|: "{|data|data:|data: {"name"|data:)"
              R"(:"ok"}]}}||event: message|data: {"result":{"tools":[||)"
              R"(database: {"result":{"tools":[1]}}||data: {"result":{"tools":[]}}||)"));
  }
}

TEST(McpLists, OnlyOneEntryIsEverHeld) {
  Sieve sieve(true);
  const std::string large(5 << 20, 'a'), unfinished = R"(data: {"result":{"content":")" + large;
  EXPECT_TRUE(sieve.feed(unfinished) == unfinished);
  sieve.feed("\n\ndata: {\"result\":{\"tools\":[");
  EXPECT_EQ(sieve.feed(R"({"name":"ok"},{"name":"ok","description":")"), R"({"name":"ok"})");
  std::string passed;
  EXPECT_EQ(sieve.filter.feed(large, passed).value().reason, Reason::unscannable_reply);
  EXPECT_EQ(passed, "");
}

}  // namespace
}  // namespace postern::rig
