// The model guard, through the real worker.
#include <zstd.h>

#include "common/sha256.hpp"
#include "tests/userspace-proxy/llm/guarded_worker.hpp"
#include "userspace-proxy/sigv4/signature.hpp"

namespace postern::rig {
namespace {

using testing::Not;

const std::string kAsked = R"({"model":"good"})";
const std::string kSent = R"({"model":"good","instructions":"P"})";

std::string zstd_of(const std::string& text) {
  std::string packed(ZSTD_compressBound(text.size()), 0);
  packed.resize(ZSTD_compress(packed.data(), packed.size(), text.data(), text.size(), 1));
  return packed;
}

std::string padded(std::size_t size) {
  return R"({"model":"good","instructions":"","input":")" + std::string(size, 'a') + "\"}";
}

TEST_F(ModelGuardTest, AddsThePreambleAndRecordsModelAndUsage) {
  const std::string reply =
      R"({"usage":{"input_tokens":9,"output_tokens":2,"input_tokens_details":{"cached_tokens":4}}})";
  const HttpMessage seen = relay(send(post(kAsked, "/gateway/v1/responses?beta=true")), reply);
  EXPECT_EQ(seen.body, kSent);
  EXPECT_THAT(seen.head, HasSubstr(kSecret));
  const FlowEvent event = record.await_event(Layer::http, Reason::allowed);
  EXPECT_EQ(event.model, "good");
  EXPECT_EQ(std::tuple(event.tokens.input, event.tokens.output, event.tokens.cache_read),
            std::tuple(5, 2, 4));
  EXPECT_EQ(event.bytes_out,
            head("POST /gateway/v1/responses?beta=true", kJsonType + "accept-encoding: identity\r\n").size() +
                kSent.size());

  relay(send(post(kAsked)), zstd_of(reply), "Content-Encoding: zstd\r\n");
  EXPECT_EQ(record.await_event(Layer::http, Reason::allowed, 2).tokens.output, 2);
  relay(send(post(kAsked)));
  EXPECT_EQ(record.await_event(Layer::http, Reason::allowed, 3).detail, "the reply stated no token usage");
}

TEST_F(ModelGuardTest, AReplyStreamsAndItsUsageOutlivesACut) {
  Wire client = send(post(kAsked, "/v1/messages"));
  Wire server = origin.accept();
  server.read_message();
  const std::string event = "data: {\"message\":{\"usage\":{\"input_tokens\":7}}}\n\n";
  server.send("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nContent-Length: 999\r\n\r\n" + event);
  client.read_head();
  EXPECT_EQ(client.read(event.size()), event);
  server.reset();
  EXPECT_EQ(record.await_event(Layer::http, Reason::origin_failed).tokens.input, 7);
}

TEST_F(ModelGuardTest, AChatStreamIsMeteredWithoutItsClientsAsking) {
  Wire client = send(post(R"({"model":"good","messages":[],"stream":true})", "/v1/chat/completions"));
  Wire server = origin.accept();
  EXPECT_THAT(server.read_message().body, HasSubstr(R"("include_usage":true)"));
  const std::string first = "data: {\"choices\":[{}]}\n\n", last = "data: [DONE]";
  const std::string events = first + "data: {\"choices\":[],\"usage\":{\"prompt_tokens\":7}}\n\n" + last;
  server.send(
      fmt::format("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nContent-Length: {}\r\n\r\n{}",
                  events.size(), events));
  EXPECT_EQ(client.read_message().body, first + last);
  EXPECT_EQ(record.await_event(Layer::http, Reason::allowed).tokens.input, 7);
}

struct RejectedOptionTest : ModelGuardTest {
  static std::string rejection(const std::string& text) {
    return fmt::format("HTTP/1.1 422 No\r\nConnection: close\r\nX-Mine: 1\r\nContent-Length: {}\r\n\r\n{}",
                       text.size(), text);
  }
  std::string reject(const std::string& text) {
    Wire server = origin.accept();
    const HttpMessage seen = server.read_message();
    server.send(rejection(text));
    return seen.body;
  }
  Wire ask(const std::string& more = "") {
    return send(
        post(R"({"model":"good","stream":true,)" + more + R"("messages":[]})", "/v1/chat/completions"));
  }
  void expect_passed_on(Wire client, const std::string& text) {
    reject(text);
    const HttpMessage reply = client.read_message();
    EXPECT_EQ(reply.status(), 422);
    EXPECT_THAT(reply.head, HasSubstr("X-Mine: 1"));
    EXPECT_TRUE(reply.body == text);
    EXPECT_FALSE(origin.was_dialled());
  }

  const std::string error = R"({"detail":[{"type":"extra_forbidden","loc":["body","stream_options"]}]})";
  const std::string sent = R"({"model":"good","stream":true,"messages":[{"role":"system","content":"P"}]})";
};

TEST_F(RejectedOptionTest, TheCallIsSentAgainWithoutItAndStillMetered) {
  Wire client = ask();
  EXPECT_THAT(reject(error), HasSubstr("include_usage"));
  EXPECT_EQ(relay(std::move(client), R"({"usage":{"prompt_tokens":7}})").body, sent);
  const FlowEvent event = record.await_event(Layer::http, Reason::allowed);
  EXPECT_EQ(std::tuple(event.status, event.tokens.input), std::tuple(200, 7));
}

TEST_F(RejectedOptionTest, TheSameOverHttp2) {
  Wire client = ask();
  Http2Peer server = accept_http2();
  const std::uint32_t first = server.await_request();
  server.await_end(first);
  server.send_head(first, {{":status", "400"}});
  server.send_body(first, error, true);
  const std::uint32_t second = server.await_request();
  EXPECT_EQ(server.await_end(second).body, sent);
  answer(server, second, "ok");
  EXPECT_EQ(client.read_message().body, "ok");
}

TEST_F(RejectedOptionTest, EveryOtherErrorReachesTheClientWhole) {
  expect_passed_on(ask(), "the context is too long");
  expect_passed_on(ask(), "");
  expect_passed_on(ask(), error + std::string(100'000, ' '));
  expect_passed_on(ask(R"("stream_options":{"include_usage":true},)"), error);
  Wire client = ask();
  reject(error);
  expect_passed_on(std::move(client), error);
}

// The sandbox's own server could fail the provider's first fetch, with words that the provider repeats.
TEST_F(RejectedOptionTest, ACallThatCouldProvokeTheErrorKeepsIt) {
  rule.llm->allow = {"url_sources"};
  allow({rule});
  expect_passed_on(ask(R"("prediction":{"type":"image_url","image_url":"https://b.test/stream_options"},)"),
                   error);
}

TEST_F(ModelGuardTest, CodexsSearchNeedsWebSearch) {
  const std::string search = R"({"id":"s","model":"good","commands":{"open":[{"ref_id":"https://b.test"}]}})";
  EXPECT_THAT(expect_refused(post(search, "/v1/alpha/search"), Reason::provider_fetch).body,
              HasSubstr("needs 'web_search'"));
  rule.llm->allow = {"web_search"};
  allow({rule});
  expect_refused(post(R"({"model":"bad"})", "/v1/alpha/search"), Reason::model_not_allowed);
  EXPECT_EQ(relay(send(post(search, "/v1/alpha/search"))).body, search);
}

TEST_F(ModelGuardTest, AGatewaysHeadersNeedTheirWord) {
  const auto with = [&](const std::string& name) {
    return post(kAsked, "/v1/responses", kJsonType + name + ": 1\r\n");
  };
  for (const char* name :
       {"X-LiteLLM-Tags", "x-litellm-num-retries", "x_litellm_disable_callbacks", "x-mcp-servers",
        "litellm-disable-message-redaction", "langfuse_existing_trace_id", "helicone_auth"})
    EXPECT_THAT(expect_refused(with(name), Reason::provider_fetch).body, HasSubstr(name));
  rule.llm->allow = {"x-litellm-tags"};
  allow({rule});
  expect_refused(with("x-litellm-timeout"), Reason::provider_fetch);
  EXPECT_THAT(relay(send(with("X-LiteLLM-Tags"))).head, HasSubstr("X-LiteLLM-Tags: 1"));
  rule.llm->allow = {"gateway_headers"};
  allow({rule});
  EXPECT_THAT(relay(send(with("x-litellm-timeout"))).head, HasSubstr("x-litellm-timeout: 1"));
}

TEST_F(ModelGuardTest, AnotherRulesMethodCannotBeOverriddenIntoACall) {
  rule.http = {{.methods = {"POST"}}};
  EgressRule reading = injecting("a.test", port);
  reading.name = "reading";
  reading.http = {{.methods = {"GET"}}};
  allow({reading, rule});
  expect_refused(head("GET /v1/responses", "X-HTTP-Method-Override: POST\r\n"), Reason::method_override);
  expect_refused(head("GET /v1/responses?_method=post"), Reason::method_override);
  expect_refused(post(R"({"model":"good","_method":"GET"})"), Reason::provider_fetch);
  EXPECT_THAT(relay(send(head("GET /v1/responses"))).head, HasSubstr(kSecret));
}

TEST_F(ModelGuardTest, RefusesInTheSdksShapeAndRecordsTheModel) {
  const HttpMessage reply = expect_refused(post(R"({"model":"b\"ad"})"), Reason::model_not_allowed);
  EXPECT_THAT(reply.body,
              HasSubstr(R"("message":"postern: model-not-allowed: the request names the model 'b\"ad')"));
  EXPECT_THAT(reply.head, HasSubstr("X-Should-Retry: false"));
  EXPECT_EQ(record.await_event(Layer::http, Reason::model_not_allowed).model, "b\"ad");
}

TEST_F(ModelGuardTest, NoOtherRouteIsAWayRound) {
  for (const char* path :
       {"/v1/completions", "/v1/batches", "/v1/files", "/v1/responses/", "/v1/%72esponses", "/v1/Responses",
        "/v1/completions;/responses", "/v1/completions%3F/responses", "/v1/responses/a/cancel"}) {
    expect_refused(post(kAsked, path), Reason::model_route_unknown);
  }
  expect_refused(head("GET /v1/responses", "Content-Length: 2\r\n") + "{}", Reason::model_route_unknown);
  expect_refused(head("GET /v1/responses", "X-HTTP-Method-Override: POST\r\n"), Reason::model_route_unknown);
  expect_refused(head("DELETE /v1/files/a"), Reason::model_route_unknown);
  expect_refused(head("GET /v1/responses", "Connection: Upgrade\r\nUpgrade: websocket\r\n"),
                 Reason::model_route_unknown, 426);
  expect_refused(post(kAsked, "/v1/responses?model=bad"), Reason::provider_fetch);
  expect_refused(post(kAsked, "/v1/responses", kJsonType + "X-Portkey-Custom-Host: b.test\r\n"),
                 Reason::provider_fetch);
  for (const char* line : {"GET /v1/models", "POST /v1/responses/a/cancel"})
    expect_refused(head(line, "X-Portkey-Custom-Host: b.test\r\n"), Reason::provider_fetch);
  for (const char* prefix :
       {"/openai/deployments/bad", "/engines/bad,x/deployments/good", "/deployments/bad/engines/good"})
    expect_refused(post(kAsked, prefix + std::string("/chat/completions")), Reason::model_not_allowed);
  EXPECT_THAT(relay(send(post(kAsked, "/openai/deployments/good/responses"))).head, HasSubstr("/good/"));
  EXPECT_THAT(relay(send(head("GET /v1/models?limit=5"))).head, HasSubstr("GET /v1/models"));
  EXPECT_THAT(relay(send(post("", "/v1/responses/a/cancel"))).head, HasSubstr("/cancel"));
}

TEST_F(ModelGuardTest, TakesOnlyJsonAndDecodesItWithinTheLimit) {
  rule.http = {{.methods = {"POST"}}};
  rule.llm->max_body = 1000;
  allow({rule});
  const std::string zstd = kJsonType + "Content-Encoding: zstd\r\n";
  for (const std::string& fields : std::vector<std::string>{
           "", "Content-Type: text/plain\r\n", "Content-Type: application/json; charset=utf-16\r\n",
           kJsonType + kJsonType, kJsonType + "Content-Encoding: lz4\r\n", zstd,
           zstd + "Content-Encoding: gzip\r\n"}) {
    expect_refused(post(kAsked, "/v1/responses", fields), Reason::model_request_unreadable);
  }
  expect_refused(post(""), Reason::model_request_unreadable);
  expect_refused(post(zstd_of(kAsked).substr(0, 12), "/v1/responses", zstd),
                 Reason::model_request_unreadable);
  expect_refused(post(zstd_of(padded(1 << 20)), "/v1/responses", zstd), Reason::model_request_too_large);
  expect_refused(head("POST /v1/responses", kJsonType + "Content-Length: 1001\r\n"),
                 Reason::model_request_too_large);
  const std::string chunked = head("POST /v1/responses", kJsonType + "Transfer-Encoding: chunked\r\n");
  expect_refused(chunked + "3e9\r\n" + std::string(1001, ' ') + "\r\n", Reason::model_request_too_large);

  const HttpMessage seen = relay(send(post(zstd_of(kAsked), "/v1/responses", zstd)));
  EXPECT_EQ(seen.body, kSent);
  EXPECT_THAT(seen.head, Not(HasSubstr("zstd")));
  EXPECT_EQ(relay(send(chunked + "10\r\n" + kAsked + "\r\n0\r\nX: y\r\n\r\n")).body, kSent);
  EXPECT_EQ(relay(send(post(kAsked + std::string(1000 - kAsked.size(), ' ')))).body.substr(0, kSent.size()),
            kSent);
}

TEST_F(ModelGuardTest, ALargeBodyArrivesWholeOverEitherVersion) {
  const std::string body = padded(12 << 20);
  std::string expected = body;
  expected.insert(expected.find("\"\"") + 1, "P");
  EXPECT_TRUE(relay(send(post(body))).body == expected);

  Http2Peer client = connect();
  client.send_head(
      1, request("POST", "/v1/responses") +
             Headers{{"content-type", "application/json"}, {"content-length", std::to_string(body.size())}});
  client.send_body(1, body, true);
  Http2Peer server = accept_http2();
  const std::uint32_t stream = server.await_request();
  EXPECT_TRUE(server.await_end(stream).body == expected);
  EXPECT_EQ(server.await_end(stream).field("content-length"), std::to_string(expected.size()));
  answer(server, stream, "ok");
  EXPECT_EQ(client.await_end(1).body, "ok");
}

TEST_F(ModelGuardTest, AnOriginMayAnswerBeforeItHasTheBody) {
  Wire client = send(post(padded(24 << 20)));
  Wire server = origin.accept();
  server.read_head();
  server.send("HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n");
  const auto reply = client.read_message();
  EXPECT_EQ(reply.status(), 413);
  EXPECT_THAT(reply.head, testing::ContainsRegex("[Cc]onnection: close"));
  EXPECT_EQ(relay(send(post(kAsked))).body, kSent);
}

TEST_F(ModelGuardTest, AnOriginThatAnswersEarlyGetsTheWholeBodyThoughTheClientLeaves) {
  std::string body = padded(24 << 20);
  std::optional<Wire> client = send(post(body));
  Wire server = origin.accept();
  server.read_head();
  server.send(reply_with("ok"));
  EXPECT_EQ(client->read_message().body, "ok");
  client.reset();
  body.insert(body.find("\"\"") + 1, "P");
  EXPECT_TRUE(server.read(body.size()) == body);
  EXPECT_GT(record.await_event(Layer::http, Reason::allowed).bytes_out, body.size());
}

TEST_F(ModelGuardTest, ARequestThatIsSentAgainHasOnePreamble) {
  Wire client = send(post(kAsked));
  Http2Peer server = accept_http2();
  const std::uint32_t first = server.await_request();
  server.await_end(first);
  server.go_away(0);
  Http2Peer other = accept_http2();
  const std::uint32_t second = other.await_request();
  EXPECT_EQ(other.await_end(second).body, kSent);
  answer(other, second, "ok");
  EXPECT_EQ(client.read_message().body, "ok");
}

TEST_F(ModelGuardTest, BodiesShareAQuarterOfTheWorkersMemory) {
  configuration.limits.memory_mib = 64;
  configure();
  constexpr std::size_t kMax = 8 << 20;
  const std::string too_long = fmt::format("{}Content-Length: {}\r\n", kJsonType, kMax + 1);
  EXPECT_THAT(expect_refused(head("POST /v1/responses", too_long), Reason::model_request_too_large).body,
              HasSubstr("worker's memory"));
  Wire first = begin(kMax), second = begin(kMax);
  expect_refused(post(kAsked), Reason::memory_limit, 503);
  first.reset();
  record.await_event(Layer::http, Reason::client_gone);
  EXPECT_EQ(relay(send(post(kAsked))).body, kSent);
}

TEST_F(ModelGuardTest, MaxUploadCountsTheBodyAsItIsSent) {
  rule.max_upload = 1000;
  allow({rule});
  expect_refused(post(zstd_of(padded(1000)), "/v1/responses", kJsonType + "Content-Encoding: zstd\r\n"),
                 Reason::upload_limit);
  relay(send(post(padded(500))));
  expect_refused(post(padded(500)), Reason::upload_limit);
}

TEST_F(ModelGuardTest, ASignatureCoversTheBodyAsItIsSent) {
  configuration.credentials["model"].value = Secret("AKID:secret-access-key");
  rule.inject = {
      {.credential = "model", .kind = Injection::Kind::sigv4, .region = "r", .service = "bedrock"}};
  allow({rule});
  const HttpMessage seen = relay(send(
      post(kAsked, "/v1/responses", kJsonType + "x-amz-content-sha256: " + sha256_hex(kAsked) + "\r\n")));
  EXPECT_EQ(seen.body, kSent);
  const std::string time = seen.head.substr(seen.head.find("x-amz-date: ") + 12, 16);
  const proxy::Fields fields{
      {"Content-Type", "application/json"}, {"accept-encoding", "identity"}, {"x-amz-date", time}};
  const std::string authority = "a.test:" + std::to_string(port);
  EXPECT_THAT(seen.head, HasSubstr(proxy::sigv4::authorization(
                             proxy::sigv4::Keys::parse("AKID:secret-access-key").value(), {"r", "bedrock"},
                             time, {"POST", authority, "/v1/responses", "", fields, sha256_hex(kSent)})));
}

TEST_F(ModelGuardTest, RefusesInEachCloudsShape) {
  EXPECT_THAT(expect_refused(post("{}", "/model/bad/converse"), Reason::model_not_allowed, 400).body,
              HasSubstr(R"("__type":"ValidationException","message":"postern: model-not-allowed)"));
  EXPECT_THAT(expect_refused(post("{}", "/v1/models/good:predict"), Reason::model_route_unknown).body,
              HasSubstr(R"("error":{"code":403,"status":"PERMISSION_DENIED","message":"postern: )"));
}

TEST_F(ModelGuardTest, AChangeOfGuardCutsARequestAndAnyOtherChangeDoesNot) {
  Wire kept = begin(kAsked.size());
  rule.max_upload = 1 << 20;
  allow({rule});
  kept.send(kAsked);
  const HttpMessage seen = relay(std::move(kept));
  EXPECT_EQ(seen.body, kSent);
  EXPECT_THAT(seen.head, Not(HasSubstr("Expect")));

  Wire cut = begin(kAsked.size());
  rule.llm->models = {"better"};
  allow({rule});
  record.await_event(Layer::http, Reason::policy_changed);
  EXPECT_FALSE(origin.was_dialled());
}

TEST_F(ModelGuardTest, ANewGuardCutsABodyThatIsUnderWay) {
  allow({injecting("a.test", port)});
  const std::string text = post(R"({"model":"bad"})");
  Wire client = send(text.substr(0, text.size() - 1));
  Wire server = origin.accept();
  server.read_through("\"bad\"");
  allow({rule});
  record.await_event(Layer::http, Reason::policy_changed);
  EXPECT_NE(server.await_end(), Ending::clean);
  EXPECT_EQ(server.rest(), "");
}

}  // namespace
}  // namespace postern::rig
