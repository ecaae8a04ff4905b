// The MCP guard, through the real worker.
#include <zstd.h>

#include "tests/userspace-proxy/mcp/messages.hpp"
#include "tests/userspace-proxy/worker/exchange_scene.hpp"

namespace postern::rig {
namespace {

using testing::AllOf;

const std::string kAsJson = "Content-Type: application/json\r\n";
const std::string kAllTools = tool_list(R"({"name":"search"},{"name":"delete"},{"name":"read"})");
const std::string kAllowedTools = tool_list(R"({"name":"search"},{"name":"read"})");

std::string packed(const std::string& text) {
  std::string bytes(ZSTD_compressBound(text.size()), 0);
  bytes.resize(ZSTD_compress(bytes.data(), bytes.size(), text.data(), text.size(), 1));
  return bytes;
}

struct McpGuardTest : ExchangeScene {
  McpGuardTest() {
    rule.mcp = {
        .path = "/mcp", .tools = {{"search"}, {"read", {{"repo", {"acme/*"}}}}}, .methods = {"x/listed"}};
    allow({rule});
  }

  std::string post(const std::string& body, const std::string& fields = "") const {
    return with_body("POST /mcp", body, kAsJson + fields);
  }
  // The status and the body.
  std::string refusal(const std::string& text, Reason reason) {
    const std::size_t earlier = record.events(Layer::http, reason).size();
    Wire wire = dial_tls("a.test", port);
    wire.send(text);
    const HttpMessage reply = wire.read_message();
    EXPECT_EQ(record.await_event(Layer::http, reason, earlier + 1).verdict, Verdict::deny);
    EXPECT_FALSE(origin.was_dialled()) << text;
    return fmt::format("{} {}", reply.status(), reply.body);
  }
  static auto is_error(int status, std::string_view id, int code, const std::string& text) {
    return AllOf(testing::StartsWith(
                     fmt::format(R"({} {{"jsonrpc":"2.0","id":{},"error":{{"code":{},)", status, id, code)),
                 testing::HasSubstr(text));
  }
};

TEST_F(McpGuardTest, AnAllowedCallArrivesUnchangedAndIsRecorded) {
  const std::string call = tool_call("read", R"({ "repo" : "acme/app" })");
  const HttpMessage seen = relay(post(call, "Mcp-Name: read\r\nMcp-Session-Id: s\r\n"));
  EXPECT_EQ(seen.body, call);
  EXPECT_THAT(seen.head, AllOf(testing::HasSubstr(kKey), testing::HasSubstr("Mcp-Session-Id: s")));
  EXPECT_EQ(record.await_event(Layer::http, Reason::allowed).operations, "tool:read");
  EXPECT_EQ(relay(post(rpc("x/listed"))).body, rpc("x/listed"));
  EXPECT_THAT(relay(request("DELETE /mcp")).head, testing::StartsWith("DELETE /mcp"));
}

TEST_F(McpGuardTest, ARefusalIsAnErrorForItsCaller) {
  const Reason unlisted = Reason::mcp_not_allowed, flawed = Reason::ambiguous_body;
  EXPECT_THAT(refusal(post(tool_call("delete", "{}", "\"a\"")), unlisted),
              is_error(200, "\"a\"", 403, "postern: mcp-not-allowed: tool:delete ("));
  EXPECT_EQ(record.await_event(Layer::http, unlisted).operations, "tool:delete");
  EXPECT_THAT(refusal(post(tool_call("read")), unlisted),
              is_error(200, "7", 403, "only with other arguments"));
  EXPECT_THAT(refusal(post(rpc("x/other")), unlisted), is_error(200, "7", -32601, "method:x/other"));
  EXPECT_THAT(
      refusal(post(R"({"jsonrpc":"2.0","method":"tools/call","params":{"name":"delete"}})"), unlisted),
      is_error(403, "null", 403, "tool:delete"));
  EXPECT_THAT(
      refusal(post('[' + tool_call("search", "{}", "1") + ',' + tool_call("delete") + ']'), unlisted),
      AllOf(testing::StartsWith(R"(200 [{"jsonrpc":"2.0","id":1,)"), testing::HasSubstr(R"("id":7,)")));
  EXPECT_THAT(refusal(post(tool_call("search", R"({"a":1,"a":2})")), flawed),
              is_error(200, "7", -32600, "twice"));
  EXPECT_THAT(refusal(post(tool_call("search"), "Mcp-Name: delete\r\n"), flawed),
              is_error(400, "7", -32020, "Mcp-Name"));
  EXPECT_THAT(refusal(with_body("POST /mcp", tool_call("search"), "Content-Type: text/plain\r\n"), flawed),
              is_error(403, "null", -32600, "Content-Type"));
  EXPECT_THAT(refusal(request("POST /mcp", kAsJson + "Content-Length: 16777217\r\n"), flawed),
              is_error(403, "null", -32600, "the limit is"));
}

TEST_F(McpGuardTest, AListIsFilteredAndMaskedAndNoOtherReplyIs) {
  start(post(rpc("tools/list")));
  answer(kAsJson + "ETag: \"1\"\r\n", kAllTools);
  HttpMessage reply = client->read_message();
  EXPECT_EQ(reply.body, kAllowedTools);
  EXPECT_THAT(reply.head, testing::Not(testing::HasSubstr("ETag")));
  EXPECT_EQ(record.await_event(Layer::http, Reason::allowed).detail, "entries cut from MCP lists: 1");

  start(post(rpc("tools/list")));
  answer(kAsJson + "Content-Encoding: zstd\r\n", packed(kAllTools + kKey));
  reply = client->read_message();
  EXPECT_EQ(reply.body, kAllowedTools + kStars);
  EXPECT_THAT(reply.head, testing::Not(testing::HasSubstr("zstd")));

  start(post(tool_call("search")));
  answer(kAsJson, kAllTools);
  EXPECT_EQ(client->read_message().body, kAllTools);
}

TEST_F(McpGuardTest, AResumedStreamIsFilteredEventByEventUnderTheLatestPolicy) {
  start(request("GET /mcp", "Last-Event-ID: 3\r\n"));
  server->send("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n" + std::string(kChunkedField) +
               "\r\n");
  client->read_head();
  const auto expect_event = [&](const std::string& list) {
    server->send(chunk("data: " + kAllTools + "\n\n"));
    const std::string expected = chunk("data: " + list + "\n\n");
    EXPECT_EQ(client->read(expected.size()), expected);
  };
  expect_event(kAllowedTools);
  rule.mcp->tools = {{"search"}};
  allow({rule});
  expect_event(tool_list(R"({"name":"search"})"));
}

TEST_F(McpGuardTest, AListThatCannotBeReadIsNotDelivered) {
  const std::string bytes = packed(kAllTools);
  std::size_t count = 0;
  for (const auto& [coding, body, why] : std::initializer_list<std::array<std::string, 3>>{
           {"compress", kAllTools, "Content-Encoding"},
           {"zstd\r\nContent-Encoding: zstd", packed(bytes), "Content-Encoding"},
           {"gzip", kAllTools, "does not decompress"},
           {"zstd", bytes.substr(0, bytes.size() - 1), "cut short"},
           {"zstd", packed(tool_list(std::string(9 << 20, 'a'))), "the limit is 4194304 bytes"},
           {"zstd", packed('"' + std::string(9 << 20, 'a')), "hundreds of times"}}) {
    start(post(rpc("tools/list")));
    answer(fmt::format("Content-Encoding: {}\r\n", coding), body);
    EXPECT_THAT(record.await_event(Layer::http, Reason::unscannable_reply, ++count).detail,
                testing::HasSubstr(why));
  }
}

TEST_F(McpGuardTest, LearnModeRecordsWhatItCanReadAndChangesNothing) {
  configuration.policy.mode = Mode::learn;
  configuration.allow_addresses = {Cidr::parse("127.0.0.0/8").value()};
  allow({{.hosts = {"a.test"}, .ports = {port}, .http = {{.methods = {"GET"}}}}});
  std::size_t count = 0;
  for (const auto& [body, operations] : {std::pair{tool_call("delete"), "tool:delete"},
                                         {tool_call("delete", R"({"a":1,"a":2})"), ""},
                                         {rpc("tools/list"), ""}}) {
    EXPECT_EQ(start(post(body, "Accept: application/json, text/event-stream\r\n")).body, body);
    answer(kAsJson, kAllTools);
    EXPECT_EQ(client->read_message().body, kAllTools);
    EXPECT_EQ(record.await_event(Layer::http, Reason::allowed, ++count).operations, operations);
  }
  EXPECT_THAT(record.await_event(Layer::http, Reason::allowed, count).detail, testing::StartsWith("MCP"));
}

}  // namespace
}  // namespace postern::rig
