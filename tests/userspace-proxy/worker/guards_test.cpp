// Request rules, git, injection, masking and budgets, through the real worker.
#include <gmock/gmock.h>

#include "tests/userspace-proxy/worker/exchange_scene.hpp"

namespace postern::rig {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

struct GuardsTest : ExchangeScene {};

TEST_F(GuardsTest, JudgesTheQueryInRulesAndInDenials) {
  rule.http = {{.query = {{"org", {"acme"}}}}};
  configuration.policy.deny = {
      {.name = "no", .hosts = {"a.test"}, .http = {{.query = {{"op", {"delete"}}}}}}};
  allow({rule});
  EXPECT_THAT(relay(request("GET /?op=list&org=%61cme")).head, StartsWith("GET /?op=list&org=%61cme "));
  expect_refused(request("GET /?org=evil"), Reason::request_not_allowed);
  expect_refused(request("GET /?org=acme&org=evil"), Reason::ambiguous_query);
  expect_refused(request("GET /?org=acme&op=delete"), Reason::denied_by_rule);
}

TEST_F(GuardsTest, AJudgedParameterIsNeverDroppedWithACredential) {
  rule.http = {{.query = {{"org", {"team-*"}}}}};
  allow({rule});
  EXPECT_THAT(relay(request("GET /?org=team-a;b=1&access_token=x;api_key=y;")).head,
              StartsWith("GET /?org=team-a;b=1 "));
  expect_refused(request("GET /?org=team-a;access_token=x"), Reason::ambiguous_query);
}

TEST_F(GuardsTest, AFormInAnotherCharsetIsRefusedWhereTheMethodMatters) {
  rule.http = {{.methods = {"POST"}}, {.paths = {"/any"}}};
  allow({rule});
  const std::string_view type = "Content-Type: application/x-www-form-urlencoded; charset=ibm037\r\n";
  EXPECT_EQ(relay(with_body("POST /any", "a=1", type)).body, "a=1");
  expect_refused(with_body("POST /", "a=1", type), Reason::ambiguous_body);
}

TEST_F(GuardsTest, AnOverrideMustNameAMethodThatTheSameRuleAllows) {
  rule.http = {{.methods = {"GET", "PATCH", "POST"}}};
  EgressRule without_key = rule_for("a.test", port);
  without_key.name = "without key";
  without_key.http = {{.methods = {"PUT"}}};
  allow({rule, without_key});
  EXPECT_THAT(relay(request("POST /", "X-HTTP-Method-Override: patch\r\nX-Original-URL: /admin\r\n")).head,
              AllOf(HasSubstr("Override: patch"), Not(HasSubstr("/admin"))));
  for (const char* field : {"X-HTTP-Method-Override: DELETE", "x_http_method: delete",
                            "X-Method-Override: PUT", "X-HTTP-Method-Override: PATCH, DELETE"}) {
    expect_refused(request("POST /", std::string(field) + "\r\n"), Reason::method_override);
  }
  expect_refused(request("GET /?_method=DELETE"), Reason::method_override);
  EXPECT_EQ(relay(request("POST /", kChunkedField) + "0\r\nX-HTTP-Method: DELETE\r\nX-Sum: 1\r\n\r\n")
                .trailers.find("DELETE"),
            std::string::npos);
}

TEST_F(GuardsTest, AMethodFieldNeverReachesAnOriginWhereTheMethodMatters) {
  rule.http = {{.methods = {"POST"}}, {.paths = {"/any"}}};
  allow({rule});
  EXPECT_EQ(relay(with_body("POST /any", "_method=DELETE")).body, "_method=DELETE");
  EXPECT_EQ(relay(with_body("POST /", "a=1")).body, "a=1");

  Wire sender = dial_tls("a.test", port);
  sender.send(request("POST /", kChunkedField) + chunk("a=1&_met"));
  Wire receiver = origin.accept();
  receiver.read_through("_met\r\n");
  sender.send(chunk("hod=DELETE") + "0\r\n\r\n");
  EXPECT_THAT(sender.read_message().body, HasSubstr("method-override"));
  EXPECT_NE(receiver.await_end(), Ending::clean);
  EXPECT_EQ(receiver.rest(), "");
}

TEST_F(GuardsTest, ABodyThatNobodyWatchedIsCutWhenItsMethodComesToMatter) {
  allow({rule});
  Wire sender = dial_tls("a.test", port);
  sender.send(request("POST /", kChunkedField) + chunk("a=1"));
  Wire receiver = origin.accept();
  receiver.read_through("a=1");
  rule.http = {{.methods = {"POST"}}};
  allow({rule});
  record.await_event(Layer::http, Reason::policy_changed);
  EXPECT_NE(receiver.await_end(), Ending::clean);
}

TEST_F(GuardsTest, GitFetchesButDoesNotPush) {
  rule.git = {.fetch = {"acme/app"}};
  allow({rule});
  EXPECT_THAT(
      relay(request("GET /acme/app.git/info/refs?service=git-upload-pack", "Git-Protocol: version=2\r\n"))
          .head,
      AllOf(HasSubstr("?service=git-upload-pack "), HasSubstr("version=2"), HasSubstr(kKey)));
  EXPECT_EQ(relay(with_body("POST /acme/app.git/git-upload-pack", "0000")).body, "0000");
  expect_refused(request("GET /acme/app.git/info/refs?service=git-receive-pack"), Reason::git_not_allowed);
  expect_refused(with_body("POST /acme/app.git/git-receive-pack", "0000"), Reason::git_not_allowed);
  expect_refused(with_body("POST /evil/app.git/git-upload-pack", "0000"), Reason::git_not_allowed);
}

TEST_F(GuardsTest, AnLfsBatchCallIsReadBeforeAnyOriginIsDialled) {
  rule.git = {.fetch = {"acme/*"}};
  EgressRule writing = rule_for("a.test", port);
  writing.name = "writing";
  writing.git = {.push = {"acme/out"}};
  allow({rule, writing});
  const std::string app = "POST /acme/app.git/info/lfs/objects/batch";
  const std::string download = R"({"operation":"download","objects":[]})";
  const std::string upload = R"({"objects":[],"operation":"upload"})";

  const HttpMessage seen = relay(request(app, std::string(kLfsType) + std::string(kChunkedField)) +
                                 chunk(download.substr(0, 9)) + chunk(download.substr(9)) + "0\r\n\r\n");
  EXPECT_EQ(seen.body, download);
  EXPECT_THAT(seen.head, HasSubstr(kKey));
  EXPECT_THAT(relay(with_body("POST /acme/out.git/info/lfs/objects/batch", upload, kLfsType)).head,
              Not(HasSubstr(kKey)));
  expect_refused(with_body(app, upload, kLfsType), Reason::git_not_allowed);
  expect_refused(with_body(app, R"({"operation":"upload","operation":"download"})", kLfsType),
                 Reason::ambiguous_body);
  expect_refused(request(app, kLfsType), Reason::ambiguous_body);
  expect_refused(request(app, "Content-Length: 300000\r\n"), Reason::ambiguous_body);
  expect_refused(request(app, kChunkedField) + chunk(std::string(300000, ' ')), Reason::ambiguous_body);

  Wire patient = dial_tls("a.test", port);
  patient.send(request(
      app, fmt::format("{}Expect: 100-continue\r\nContent-Length: {}\r\n", kLfsType, download.size())));
  EXPECT_THAT(patient.read_head(), StartsWith("HTTP/1.1 100 "));
  patient.send(download);
  EXPECT_EQ(origin.accept().read_message().body, download);
}

TEST_F(GuardsTest, InjectsIntoTheQueryAndMasksItInARedirect) {
  configuration.credentials["model"].value = Secret("s3cr3t/with&odd=bytes");
  const std::string encoded = "s3cr3t%2Fwith%26odd%3Dbytes";
  rule.inject = {{.credential = "model", .kind = Injection::Kind::query, .name = "appid"}};
  allow({rule});
  EXPECT_THAT(relay(request("GET /x")).head, StartsWith("GET /x?appid=" + encoded + ' '));
  EXPECT_THAT(start(request("GET /x?appid=own&q=1")).head, StartsWith("GET /x?q=1&appid=" + encoded + ' '));
  answer("Location: /x/?appid=" + encoded + "\r\n", "", "301 Moved");
  EXPECT_THAT(client->read_message().head,
              HasSubstr("/x/?appid=" + std::string(encoded.size(), '*') + "\r\n"));
  EXPECT_EQ(record.await_event(Layer::http, Reason::allowed, 2).credentials, "model");
  EXPECT_FALSE(record.mentions("s3cr3t"));

  configuration.credentials.clear();
  configure();
  client->send(request());
  EXPECT_EQ(client->read_message().status(), 503);
}

TEST_F(GuardsTest, AnEchoIsMaskedInHeadsAcrossChunksAndInTrailers) {
  rule.inject.push_back({.credential = "model", .kind = Injection::Kind::basic, .name = "user"});
  allow({rule});
  const std::string basic = "dXNlcjpzay1yZWFsLXNlY3JldA";
  EXPECT_THAT(start(request("GET /", "Accept-Encoding: gzip, br\r\n")).head,
              AllOf(HasSubstr("Accept-Encoding: identity\r\n"), HasSubstr(basic)));
  server->send("HTTP/1.1 103 Early Hints\r\nLink: " + kKey + "\r\n\r\nHTTP/1.1 200 OK\r\nX-Echo: Basic " +
               basic + "==\r\n" + std::string(kChunkedField) + "\r\n" + chunk("first " + kKey.substr(0, 8)));
  EXPECT_THAT(client->read_head(), HasSubstr("Link: " + kStars + "\r\n"));
  EXPECT_THAT(client->read_head(), HasSubstr("Basic " + std::string(basic.size(), '*') + "==\r\n"));
  EXPECT_EQ(client->read_through("first \r\n"), chunk("first "));
  server->send(chunk(kKey.substr(8) + " second") + "0\r\nX-Late: " + kKey + "\r\n\r\n");
  EXPECT_EQ(client->read_head(), chunk(kStars + " second") + "0\r\nX-Late: " + kStars + "\r\n\r\n");
  EXPECT_THAT(std::string(record.await_event(Layer::http, Reason::allowed).detail), HasSubstr("masked"));
}

TEST_F(GuardsTest, AnOpenStreamMasksARotatedSecretInBothValues) {
  allow({rule});
  start(request());
  const std::string next = "the-next-value";
  server->send("HTTP/1.1 200 OK\r\nContent-Length: 29\r\n\r\n");
  client->read_head();
  configuration.credentials["model"].value = Secret(next);
  configure();
  server->send(kKey + ' ' + next);
  EXPECT_EQ(client->read(29), kStars + ' ' + kStars);
}

TEST_F(GuardsTest, ACompressedReplyPassesUnlessItHoldsTheSecret) {
  allow({rule});
  start(request());
  answer("Content-Encoding: deflate\r\n", raw_deflate("harmless"));
  EXPECT_EQ(client->read_message().body, raw_deflate("harmless"));

  start(request());
  answer("Content-Encoding: deflate\r\n", raw_deflate("it is " + kKey));
  EXPECT_NE(client->await_end(), Ending::clean);
  EXPECT_THAT(client->rest(), Not(HasSubstr("sk-")));
  EXPECT_EQ(record.await_event(Layer::http, Reason::secret_in_reply).verdict, Verdict::deny);

  start(request());
  answer("Content-Encoding: compress\r\n", "anything");
  const HttpMessage reply = client->read_message();
  EXPECT_EQ(reply.status(), 502);
  EXPECT_THAT(reply.body, HasSubstr("unscannable-reply"));
}

TEST_F(GuardsTest, AWebSocketIsMaskedAcrossFragmentsAndSpendsTheBudget) {
  rule.upgrade = {"websocket"};
  rule.max_upload = 1000;
  allow({rule});
  const std::string upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\n";
  EXPECT_THAT(start(request("GET /", upgrade + "Sec-WebSocket-Extensions: permessage-deflate\r\n")).head,
              AllOf(HasSubstr(kKey), Not(HasSubstr("deflate"))));
  server->send("HTTP/1.1 101 Switching Protocols\r\n" + upgrade + "\r\n");
  EXPECT_THAT(client->read_head(), StartsWith("HTTP/1.1 101 "));
  const auto fragments = [](const std::string& text) {
    return "\x01\x08" + text.substr(0, 8) + "\x80\x06" + text.substr(8);
  };
  server->send(fragments(kKey));
  EXPECT_EQ(client->read(18), fragments(kStars));

  client->send("fits");
  EXPECT_EQ(server->read(4), "fits");
  client->send(std::string(1000, 'x'));
  record.await_event(Layer::http, Reason::upload_limit);
  server->await_end();
  EXPECT_EQ(server->rest(), "");
}

TEST_F(GuardsTest, ARangeInsideAStoredSecretIsStars) {
  allow({rule});
  const std::string file = "log: " + kKey + " end";
  EXPECT_THAT(start(request("GET /log", "Range: bytes=3-9\r\n")).head, HasSubstr("Range: bytes=0-26\r\n"));
  answer("Content-Range: bytes 0-22/23\r\n", file, "206 Partial Content");
  const HttpMessage reply = client->read_message();
  EXPECT_THAT(reply.head, HasSubstr("Content-Range: bytes 3-9/23\r\n"));
  EXPECT_EQ(reply.body, ": *****");
}

TEST_F(GuardsTest, ABudgetCountsHeadsAndBodiesAndOutlivesWorkerAndPolicy) {
  rule.max_upload = 3000;
  allow({rule});
  const std::string kilobyte(1000, 'x');
  expect_refused(request("PUT /", "Content-Length: 3000\r\n"), Reason::upload_limit);
  relay(with_body("PUT /", kilobyte));
  kill_worker();
  start_worker();
  allow({rule_for("b.test", port), rule});
  relay(request("GET /" + kilobyte));
  expect_refused(request("GET /?" + kilobyte), Reason::upload_limit);
  expect_refused(request("GET /", "X-Data: " + kilobyte + "\r\n"), Reason::upload_limit);

  for (const std::string& rest : {chunk(kilobyte), "0\r\nX-Data: " + kilobyte + "\r\n\r\n"}) {
    Wire sender = dial_tls("a.test", port);
    sender.send(request("PUT /", kChunkedField) + chunk("fits"));
    Wire receiver = origin.accept();
    receiver.read_through("fits\r\n");
    sender.send(rest);
    EXPECT_THAT(sender.read_message().body, HasSubstr("upload-limit"));
    EXPECT_NE(receiver.await_end(), Ending::clean);
    EXPECT_EQ(receiver.rest(), "");
  }
  rule.max_upload = 5000;
  allow({rule});
  relay(with_body("PUT /", kilobyte));
}

TEST_F(GuardsTest, ABudgetHoldsAcrossRelayedConnectionsAndLeavesDownloadsAlone) {
  Origin plain;
  EgressRule raw = rule_for("b.test", plain.port(), Protocol::tcp);
  raw.max_upload = 1000;
  allow({raw});
  Wire first = dial("b.test", plain.port());
  Wire first_end = plain.accept();
  Wire second = dial("b.test", plain.port());
  Wire second_end = plain.accept();
  first.send(pattern(600));
  EXPECT_EQ(first_end.read(600), pattern(600));
  second.send(pattern(400));
  EXPECT_EQ(second_end.read(400), pattern(400));
  first_end.send(pattern(5000));
  EXPECT_EQ(first.read(5000), pattern(5000));
  first.send("x");
  EXPECT_EQ(first_end.await_end(), Ending::reset);
  EXPECT_EQ(first_end.rest(), "");
  EXPECT_EQ(record.await_event(Layer::tcp, Reason::upload_limit).bytes_out, 600);

  kill_worker();
  start_worker();
  configure();
  EXPECT_EQ(dial("b.test", plain.port()).await_end(), Ending::reset);
  record.await_event(Layer::tcp, Reason::upload_limit, 2);
  EXPECT_FALSE(plain.was_dialled());
}

TEST_F(GuardsTest, ABudgetCountsAPassedHandshake) {
  Origin plain;
  const std::string hello = client_hello("b.test");
  EgressRule passed = rule_for("b.test", plain.port());
  passed.max_upload = 2 * hello.size() - 1;
  allow({passed});
  Wire first = dial("b.test", plain.port());
  first.send(hello);
  Wire first_end = plain.accept();
  EXPECT_EQ(first_end.read(hello.size()), hello);
  Wire second = dial("b.test", plain.port());
  second.send(hello);
  record.await_event(Layer::tls, Reason::upload_limit);
  EXPECT_FALSE(plain.was_dialled());
  first.send(std::string(hello.size(), 'x'));
  EXPECT_EQ(first_end.await_end(), Ending::reset);
  EXPECT_LT(first_end.rest().size(), hello.size());
}

struct GuardsOverHttp2Test : testing::Test, Http2Scene {};

TEST_F(GuardsOverHttp2Test, EachRefusalOrCutEndsOneStreamAndNoOther) {
  EgressRule rule = injecting("a.test", port);
  rule.git = {.fetch = {"acme/app"}};
  rule.http = {{.paths = {"/api"}}};
  rule.max_upload = 2000;
  allow({rule});
  const Headers batch =
      request("POST", "/acme/app/info/lfs/objects/batch") + Headers{{"content-type", "application/json"}};
  const std::string download = R"({"operation":"download"})";
  Http2Peer client = connect();
  client.send_head(1, batch);
  client.send_body(1, R"({"operation":"upload"})", true);
  EXPECT_THAT(client.await_end(1).body, HasSubstr("git-not-allowed"));
  EXPECT_FALSE(origin.was_dialled());
  client.send_head(3, batch);
  client.send_body(3, download, true);
  Http2Peer server = accept_http2();
  const std::uint32_t lasting = server.await_request();
  EXPECT_EQ(server.await_end(lasting).body, download);

  client.send_head(5, request("GET", "/api"), true);
  const std::uint32_t echoing = server.await_request();
  server.send_head(echoing, kOk + Headers{{"content-encoding", "deflate"}});
  server.send_body(echoing, raw_deflate(kKey), true);
  EXPECT_EQ(client.await_reset(5), kInternalError);
  EXPECT_EQ(client.await_end(5).body, "");

  client.send_head(7, request("PUT", "/api"));
  const std::uint32_t uploading = server.await_request();
  client.send_body(7, std::string(2000, 'x'));
  EXPECT_THAT(client.await_end(7).body, HasSubstr("upload-limit"));
  EXPECT_EQ(server.await_reset(uploading), kCancel);
  EXPECT_EQ(server.await_end(uploading).body, "");

  answer(server, lasting, "{}");
  EXPECT_EQ(client.await_end(3).body, "{}");
}

}  // namespace
}  // namespace postern::rig
