// What is read from a request, and how a rule's patterns judge it.
#include "userspace-proxy/mcp/request.hpp"

#include <gmock/gmock.h>

#include "common/policy/requests/mcp_access.hpp"
#include "tests/userspace-proxy/mcp/messages.hpp"
#include "userspace-proxy/mcp/errors.hpp"

namespace postern::rig {
namespace {

using proxy::mcp::error_reply, proxy::mcp::ErrorCode, proxy::mcp::find_callers;
using proxy::mcp::read_request, proxy::mcp::Reading;
using testing::HasSubstr;
using Rows = std::initializer_list<std::pair<std::string, std::string_view>>;

// The operations, or "!" and the flaw.
std::string reading_of(const std::string& body, const proxy::Fields& fields = {}) {
  const Reading reading = read_request({.method = "POST", .fields = fields}, body);
  return reading.flaw ? '!' + *reading.flaw : list_operations(reading.operations, 4096);
}

std::string completion(std::string_view reference, std::string_view value = "", std::string_view more = "") {
  return rpc("completion/complete",
             fmt::format(R"({{"ref":{},"argument":{{"name":"a","value":"{}"}}{}}})", reference, value, more));
}

std::string listen_to(std::string_view uris) {
  return rpc("subscriptions/listen",
             fmt::format(R"({{"notifications":{{"resourceSubscriptions":{}}}}})", uris));
}

TEST(McpRequest, EveryWayToNameSomethingIsRead) {
  for (const auto& [body, expected] :
       Rows{{tool_call("a"), "tool:a"},
            {R"({"jsonrpc":"2.0","\u006dethod":"tools\/call","params":{"name":"\u0061"}})", "tool:a"},
            {rpc("resources/read", R"({"uri":"d://a"})"), "resource:d://a"},
            {rpc("resources/subscribe", R"({"uri":"d://a"})"), "resource:d://a"},
            {rpc("resources/unsubscribe", R"({"uri":"d://a"})"), "resource:d://a"},
            {listen_to(R"(["d://a","d://b"])"), "resource:d://a,resource:d://b"},
            {rpc("prompts/get", R"({"name":"p"})"), "prompt:p"},
            {completion(R"({"type":"ref/prompt","name":"p"})"), "prompt:p"},
            {completion(R"({"type":"ref/prompt","name":"p","uri":"d://a"})"), "prompt:p,resource:d://a"},
            {completion(R"({"type":"ref/tool"})"), "method:completion/complete"},
            {completion(R"({"type":"ref/resource","uri":"d://x{/a*}{?q,r}"})"), "resource:d://x/{a}"},
            {completion(R"({"type":"ref/resource","uri":"d://{b}/{+a}"})", "../",
                        R"(,"context":{"arguments":{"b":"B"}})"),
             "resource:d://{b}/{a},resource:d://B/../"},
            {rpc("resources/subscribe"), "resource:"},
            {rpc("Tools/Call"), "method:Tools/Call"},
            {rpc("tasks/list"), "method:tasks/list"},
            {R"({"jsonrpc":"2.0","method":"notifications/other"})", "method:notifications/other"},
            {'[' + tool_call("a") + ',' + rpc("ping") + ',' + tool_call("b") + ']', "tool:a,tool:b"}}) {
    EXPECT_EQ(reading_of(body), expected) << body;
  }
}

TEST(McpRequest, HousekeepingAndResponsesNameNothing) {
  for (const char* method :
       {"initialize", "server/discover", "ping", "logging/setLevel", "tools/list", "tasks/get",
        "subscriptions/listen", "notifications/initialized", "notifications/cancelled"}) {
    EXPECT_EQ(reading_of(rpc(method)), "") << method;
  }
  EXPECT_EQ(reading_of(R"({"jsonrpc":"2.0","id":1,"result":{"name":"a"}})"), "");
  EXPECT_EQ(reading_of(R"({"jsonrpc":"2.0","id":1,"error":{"code":1}})"), "");
}

TEST(McpRequest, WhatHasTwoReadingsOrIsPastALimitIsRefused) {
  for (const auto& [body, expected] :
       Rows{{"", "not JSON"},
            {rpc("ping") + tool_call("a"), "bytes follow"},
            {rpc("tools/call", R"({"name":"a","name":"b"})"), "key twice"},
            {rpc("tools/call", R"({"name":"a","Name":"b"})"), "key twice"},
            {rpc("tools/call", R"({"name":"a","argument\u017f":{}})"), "'arguments' is spelled"},
            {R"({"jsonrpc":"2.0","id":1,"result":{},"METHOD":"tools/call"})", "'method' is spelled"},
            {rpc("subscriptions/listen", R"({"notifications":{"resource_subscriptions":["a"]}})"),
             "is spelled"},
            {tool_call("a", R"({"repo":"x","repo":"y"})"), "key twice"},
            {tool_call("a", R"({"repo":"x","REPO":{}})"), "letter case"},
            {R"({"jsonrpc":"2.0","id":1,"result":{},"method":"ping"})", "both a request and a response"},
            {R"({"jsonrpc":"2.0","id":1})", "neither"},
            {R"({"method":"ping"})", "JSON-RPC 2.0"},
            {R"({"jsonrpc":"2.0","method":["tools/call"]})", "'method' must be a string"},
            {rpc("tools/call", R"(["a",{}])"), "an object"},
            {rpc("tools/call", R"({"name":["a"]})"), "'name' must be a string"},
            {listen_to(R"("d://a")"), "must be a list"},
            {"[]", "empty"},
            {"[[" + tool_call("a") + "]]", "an object"},
            {tool_call(std::string(8192, 'a')), "8192 bytes"},
            {'[' + repeated(rpc("ping"), 101) + ']', "100 messages"},
            {listen_to('[' + repeated(R"("a")", 257) + ']'), "256 tools"}}) {
    EXPECT_THAT(reading_of(body), testing::AllOf(testing::StartsWith("!"), HasSubstr(expected))) << body;
  }
  EXPECT_EQ(reading_of('[' + repeated(rpc("ping"), 100) + ']'), "");
  EXPECT_EQ(reading_of(tool_call("a", R"({"env":{"a":1,"A":2}})")), "tool:a");
  EXPECT_TRUE(read_request({.method = "GET"}, tool_call("a")).flaw);
  EXPECT_FALSE(read_request({.method = "GET"}, "").flaw);
}

TEST(McpRequest, HeadersMustAgreeWithTheBody) {
  const std::string body =
      tool_call("a", R"({"repo_name":"é","spare":"x","n":42.0,"on":true,"list":["x"],"deep":{"er":"y"}})");
  for (const proxy::Field field : proxy::Fields{{"MCP-METHOD", "tools/call"},
                                                {"Mcp-Name", "a"},
                                                {"Mcp-Name", "=?base64?YQ==?="},
                                                {"Mcp-Param-Repo-Name", "=?base64?w6k=?="},
                                                {"Mcp-Param-N", "42"},
                                                {"Mcp-Param-On", "true"},
                                                {"Mcp-Param-Other", "y"}}) {
    EXPECT_EQ(reading_of(body, {field}), "tool:a") << field.name;
    EXPECT_THAT(reading_of(body, {field, field}), HasSubstr("disagrees")) << field.name;
  }
  for (const proxy::Field field : proxy::Fields{{"Mcp-Method", "Tools/Call"},
                                                {"Mcp_Method", "ping"},
                                                {"Mcp-Name", "b"},
                                                {"Mcp-Name", "=?base64?YQ?="},
                                                {"Mcp-Name", "=?base64?="},
                                                {"Mcp-Param-Repo-Name", "x"},
                                                {"Mcp-Param-List", "x"},
                                                {"Mcp-Param-N", "43"},
                                                {"mcp_param_other", "z"}}) {
    EXPECT_THAT(reading_of(body, {field}), HasSubstr("disagrees")) << field.name << ' ' << field.value;
  }
  EXPECT_EQ(reading_of(rpc("tasks/get", R"({"taskId":"t"})"), {{"Mcp-Name", "t"}}), "");
  EXPECT_THAT(reading_of(rpc("ping"), {{"Mcp-Name", "t"}}), HasSubstr("disagrees"));
  EXPECT_THAT(reading_of('[' + body + ',' + rpc("ping") + ']', {{"Mcp-Name", "a"}}), HasSubstr("disagrees"));
  EXPECT_TRUE(read_request({.method = "GET", .fields = {{"Mcp-Method", "tools/call"}}}, "").flaw);
}

TEST(McpPatterns, EachValueOfANamedArgumentMustMatch) {
  const McpAccess access{.tools = {{"read", {{"repo", {"acme/*", "7", "true"}}}}}};
  const auto admits = [&](const std::string& arguments) {
    return mcp_admits(access,
                      read_request({.method = "POST"}, tool_call("read", arguments)).operations.at(0));
  };
  const std::string long_text(100'000, 'a');
  for (const std::string& arguments : std::initializer_list<std::string>{
           R"({"repo":"acme\/app","other":{}})", R"({"repo":["acme/a","acme/b"]})", R"({"repo":7})",
           R"({"repo":true,"_id":1,"id":2})", R"({"text":")" + long_text + R"(","repo":"acme/a"})"}) {
    EXPECT_TRUE(admits(arguments)) << arguments;
  }
  for (const std::string& arguments : std::initializer_list<std::string>{
           "{}", "null", R"("{\"repo\":\"acme/a\"}")", R"({"Repo":"acme/a"})", R"({"repo":null})",
           R"({"repo":[]})", R"({"repo":"evil/a"})", R"({"repo":["acme/a","evil/a"]})",
           R"({"repo":["acme/a",["evil/a"]]})", R"({"repo":{"a":"acme/a"}})", R"({"repo":"acme/.."})",
           R"({"repo":"acme/a","re_po":"evil/a"})", R"({"repo":"acme/)" + long_text + R"(/x"})"}) {
    EXPECT_FALSE(admits(arguments)) << arguments;
  }
  EXPECT_TRUE(mcp_admits(access, {Operation::Kind::tool, "read"}));
}

TEST(McpPatterns, AWildcardMatchesOnlyTextWithOneReading) {
  const auto admits = [](const std::string& pattern, std::string_view uri) {
    return mcp_admits({.resources = {pattern}}, {Operation::Kind::resource, std::string(uri)});
  };
  for (const auto& [pattern, uri] : Rows{{"d://a/**", "d://a/b/c.md"},
                                         {"d://a/**", "d://a/my%20caf%C3%A9..txt?v=1;2#top"},
                                         {"d://a/**", "d://a/"},
                                         {"d://**", "d:///a"},
                                         {"**.md", "file:///a/b.md"},
                                         {"d://find?q=*", "d://find?q=a"},
                                         {"d://../*", "d://../a"},
                                         {"d://a/../b", "d://a/../b"},
                                         {"**", "../\n%"}}) {
    EXPECT_TRUE(admits(pattern, uri)) << uri;
  }
  for (const char* rest :
       {"..", "../b", "x/../../b", "%2e%2E/b", "%252e%252e/b", "..%2fb", "..\\b", "..;/b", "..?",
        "x?/../../b", ".\t./b", ".\ufffd./b", "/etc/passwd", "x%00", "x%2Fy", "x;%2Fy", "%"}) {
    EXPECT_FALSE(admits("d://a/**", std::string("d://a/") + rest)) << rest;
  }
  for (const char* uri : {"d://a/key#.md", "d://a/key?.md", "d://a/key;.md", "d://a/key%23.md", "D://a/b.md"})
    EXPECT_FALSE(admits("d://a/*.md", uri)) << uri;
}

TEST(McpErrors, GoToEachCallerEvenOfAFlawedBody) {
  const auto ids = [](const std::string& body) { return find_callers(body).ids; };
  using Ids = std::vector<std::string>;
  EXPECT_EQ(ids(tool_call("a", R"({"id":1,"id":2})", R"("x\"y")")), Ids{R"("x\"y")"});
  EXPECT_EQ(ids(R"({"method":"a","params":{"id":1}, "id" : 9007199254740993 })"), Ids{"9007199254740993"});
  EXPECT_EQ(ids(R"({"id":3,"method":"a","params":{"cut)"), Ids{"3"});
  for (const char* id : {"{}", "null", "0x1", R"("\x")", "\"\xff\""})
    EXPECT_EQ(ids(rpc("a", "{}", id)), Ids{}) << id;
  const std::string batch =
      '[' + rpc("a", "{}", "1") + R"(,{"method":"b"},{"id":5,"result":{}},)" + rpc("c") + ']';
  EXPECT_EQ(error_reply(find_callers(batch), ErrorCode::forbidden, "\""),
            R"([{"jsonrpc":"2.0","id":1,"error":{"code":403,"message":"\""}},)"
            R"({"jsonrpc":"2.0","id":7,"error":{"code":403,"message":"\""}}])");
}

}  // namespace
}  // namespace postern::rig
