// A request under an injecting rule arrives with its meaning and without the sandbox's logins, or is refused.
#include "tests/userspace-proxy/worker/exchange_scene.hpp"
#include "userspace-proxy/guards/given_values.hpp"

namespace postern::rig {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

struct LoginsTest : ExchangeScene {
  LoginsTest() {
    rule.http = {{.paths = {"/v1/**"}}};
    without_key.name = "without key";
    allow({rule, without_key});
  }

  void give(const std::string& asked, const std::string& fields, std::string_view status = "200 OK") {
    start(asked);
    answer(fields, "", status);
    EXPECT_THAT(asked.starts_with("HEAD") ? client->read_head() : client->read_message().head,
                HasSubstr(fields));
  }

  // The Cookie field that the origin gets.
  std::string arriving(const std::string& cookies) {
    const std::string head = relay(request("POST /v1/x", "Cookie: " + cookies + "\r\n")).head;
    const std::size_t at = head.find("Cookie: ");
    return at == std::string::npos ? "" : head.substr(at + 8, head.find('\r', at) - at - 8);
  }

  EgressRule without_key = rule_for("a.test", port);
};

TEST_F(LoginsTest, TheSandboxsOwnKeyNeverArrivesAndTheRecordNamesIt) {
  const auto sent_to = [&](const std::string& path) {
    const HttpMessage seen = relay(
        request("POST " + path + "?a=1&access_token=own1",
                "Authorization: Bearer own2\r\nCookie: s=own3\r\nX-Api-Key: own4\r\nX-Gitlab-Token: own5\r\n"
                "Sec-WebSocket-Protocol: realtime, openai-insecure-api-key.own6\r\n" +
                    std::string(kChunkedField)) +
        "0\r\nX-Auth-Token: own7\r\nX-Sum: 1\r\n\r\n");
    return seen.head + seen.trailers;
  };
  EXPECT_THAT(sent_to("/v1/x"), AllOf(StartsWith("POST /v1/x?a=1 "), HasSubstr(kKey), HasSubstr("X-Sum"),
                                      HasSubstr("Protocol: realtime\r\n"), Not(HasSubstr("own"))));
  EXPECT_EQ(
      record.await_event(Layer::http, Reason::allowed).detail,
      "dropped from the request: header authorization, header cookie, header sec-websocket-protocol, header "
      "x-api-key, header x-auth-token, header x-gitlab-token, parameter access_token");
  const std::string control = sent_to("/other");
  for (char n = '1'; n <= '7'; ++n) EXPECT_THAT(control, HasSubstr(std::string("own") + n));
  EXPECT_EQ(record.await_event(Layer::http, Reason::allowed, 2).detail, "");
}

TEST_F(LoginsTest, AHeaderThatWouldReplaceThePathIsNamedUnderAnyRule) {
  EXPECT_THAT(relay(request("GET /other", "X-Original-URL: /admin\r\n")).head, Not(HasSubstr("/admin")));
  EXPECT_EQ(record.await_event(Layer::http, Reason::allowed).detail,
            "dropped from the request: header x-original-url");
}

TEST_F(LoginsTest, ANameThatMayBeDataIsRefusedUntilTheRuleKeepsIt) {
  const std::string stored = request("PUT /v1/o", "X-Amz-Meta-Access-Key: row7\r\n");
  EXPECT_THAT(expect_refused(request("DELETE /v1/kv?key=user42"), Reason::possible_login),
              HasSubstr("keep: {query: [key]}"));
  EXPECT_THAT(expect_refused(request("GET /v1/list?token=page2"), Reason::possible_login),
              HasSubstr("keep: {query: [token]}"));
  EXPECT_THAT(expect_refused(stored, Reason::possible_login),
              HasSubstr("keep: {headers: [x-amz-meta-access-key]}"));
  EXPECT_FALSE(record.mentions("user42"));

  rule.keep = {.query = {"key"}, .headers = {"x-amz-meta-access-key"}};
  allow({rule});
  EXPECT_THAT(relay(request("DELETE /v1/kv?key=user42")).head, StartsWith("DELETE /v1/kv?key=user42 "));
  EXPECT_THAT(relay(request("DELETE /v1/kv")).head, StartsWith("DELETE /v1/kv "));
  EXPECT_THAT(relay(stored).head, HasSubstr("Access-Key: row7"));
  expect_refused(request("GET /v1/list?token=page2"), Reason::possible_login);
}

TEST_F(LoginsTest, SuchANameInTrailersBreaksTheRequestOff) {
  Wire sender = dial_tls("a.test", port);
  sender.send(request("POST /v1/x", kChunkedField) + chunk("body"));
  Wire receiver = origin.accept();
  receiver.read_through("body\r\n");
  sender.send("0\r\nX-Token: own\r\n\r\n");
  EXPECT_THAT(sender.read_message().body, HasSubstr("possible-login"));
  EXPECT_NE(receiver.await_end(), Ending::clean);
  EXPECT_EQ(receiver.rest(), "");
}

TEST_F(LoginsTest, TheOriginsCookiesGoBackAndTheSandboxsDoNot) {
  give(request("GET /v1/users1", "User-Agent: curl/7.88.1\r\n"),
       "Set-Cookie: AWSALB=h7/Kq+Zp0123==; Path=/\r\nSet-Cookie: srv=\"s1\"\r\nSet-Cookie: n=1\r\n");
  give(request("HEAD /other"), "Set-Cookie: early=abcdef012345\r\n");
  EXPECT_EQ(arriving("AWSALB=h7/Kq+Zp0123==;srv=s1; n=1; early=abcdef012345"),
            "AWSALB=h7/Kq+Zp0123==;srv=s1; n=1; early=abcdef012345");
  EXPECT_EQ(arriving("session=own; srv=\"s1\"; AWSALB=own; other=s1; n=1"), "srv=\"s1\"; n=1");
  EXPECT_EQ(arriving("srv=s1, session=own"), "");

  // They go on when the origin sets them again, though the request then holds them.
  give(request("GET /v1/x", "Cookie: srv=s1\r\n"), "Set-Cookie: srv=s1\r\n");
  EXPECT_EQ(arriving("srv=s1"), "srv=s1");
}

TEST_F(LoginsTest, ACookieGoesBackOnlyToTheHostThatGaveIt) {
  Origin other{make_server(origin_authority, "b.test")};
  allow({rule, injecting("b.test", other.port())});
  give(request("GET /v1/x"), "Set-Cookie: lb=0123456789; Domain=test\r\n");
  Wire sender = dial_tls("b.test", other.port());
  sender.send(request_for("b.test", other.port(), "GET /", "Cookie: lb=0123456789\r\n"));
  EXPECT_THAT(other.accept().read_message().head, Not(HasSubstr("lb=")));
  EXPECT_EQ(arriving("lb=0123456789"), "lb=0123456789");
}

TEST_F(LoginsTest, ASessionThatTheSandboxCouldHaveChosenIsNotAdmitted) {
  const std::string set = "Set-Cookie: s=Their-Session-0001\r\n";
  for (const std::string& asked :
       {with_body("POST /v1/login", "user=evil"), with_body("GET /v1/login", "user=evil"),
        request("GET /v1/login?_method=POST"), request("GET /v1/login", "X-HTTP-Method-Override: POST\r\n"),
        request("GET /other", "Authorization: Bearer own\r\n"), request("GET /other?key=own"),
        request("GET /other", "Cookie: remember=own\r\n"),
        // The origin echoes it.
        request("GET /v1/set?s=Their-Session-0001"), request("GET /v1/set/their-session-0001"),
        request("GET /v1/set?s=%2554heir%2dSession-0001"),
        request("GET /v1/set?state=eHM9VGhlaXItU2Vzc2lvbi0wMDAx"), request("GET /v1/set?s=heir-Session-000"),
        request("GET /v1/set", "X-Set: Their-Session-0001\r\n"),
        request("GET /v1/set", "Cookie: s=Their-Session-0001\r\n")}) {
    give(asked, set);
    EXPECT_EQ(arriving("s=Their-Session-0001"), "") << asked;
  }
  give(request("GET /v1/set?uid=42"), "Set-Cookie: uid=42\r\n");
  EXPECT_EQ(arriving("uid=42"), "");
  give(request("GET /v1/set"), set);
  EXPECT_EQ(arriving("s=Their-Session-0001"), "s=Their-Session-0001");
}

TEST_F(LoginsTest, ASignedUrlInTheOriginsRedirectIsFollowed) {
  const std::string target = "/v1/blob?X-Amz-Signature=5f3a9c0011&sig=a%2Fb0123456&e=9";
  EXPECT_THAT(expect_refused(request("GET " + target), Reason::possible_login), HasSubstr("[sig]"));
  give(request("GET /v1/file"), fmt::format("Location: https://a.test:{}{}#part\r\n", port, target),
       "302 Found");
  EXPECT_THAT(relay(request("GET " + target)).head, StartsWith("GET " + target + ' '));
  EXPECT_THAT(relay(request("GET /v1/blob?sig=a/b0123456&X-Amz-Signature=own")).head,
              StartsWith("GET /v1/blob?sig=a/b0123456 "));
  expect_refused(request("GET /v1/blob?sig=own"), Reason::possible_login);
  expect_refused(request("PUT " + target), Reason::possible_login);

  give(request("GET /v1/file"), "Location: next?token=relative0001\r\n", "307 Again");
  EXPECT_THAT(relay(request("GET /v1/next?token=relative0001")).head, HasSubstr("token=relative0001"));
}

TEST_F(LoginsTest, ASignedUrlThatTheSandboxCouldHaveChosenIsNot) {
  const std::string own = "Location: /v1/x?token=their-token-01\r\n";
  give(request("GET /v1/go?to=%2Fv1%2Fx%3Ftoken%3Dtheir-token-01"), own, "302 Found");
  give(request("POST /v1/go"), own, "303 See Other");
  give(request("GET /v1/go"), own, "201 Created");
  give(request("GET /v1/go"), "Location: //a.test@b.test/v1/x?token=their-token-01\r\n", "302 Found");
  expect_refused(request("GET /v1/x?token=their-token-01"), Reason::possible_login);
  give(request("GET /v1/go"), own, "302 Found");
  relay(request("GET /v1/x?token=their-token-01"));
}

TEST_F(LoginsTest, TheValueThatWasUsedLongestAgoIsForgottenFirst) {
  give(request("GET /v1/x"), "Set-Cookie: old=0123456789\r\nSet-Cookie: used=0123456789\r\n");
  for (std::size_t count = 0; count < proxy::kMaxGivenValues;) {
    std::string fields;
    for (std::size_t n = 0; n < proxy::kMaxGivenInReply; ++n)
      fields += fmt::format("Set-Cookie: c=value-{:04}\r\n", count++);
    give(request("GET /v1/x", "Cookie: used=0123456789\r\n"), fields);
  }
  EXPECT_EQ(arriving("old=0123456789; used=0123456789; c=value-4095"), "used=0123456789; c=value-4095");
}

struct LoginsOverHttp2Test : testing::Test, Http2Scene {};

TEST_F(LoginsOverHttp2Test, CookiesInSeveralFieldsAreSortedOneByOne) {
  allow({injecting("a.test", port)});
  Http2Peer client = connect();
  client.send_head(1, request("GET", "/"), true);
  Http2Peer server = accept_http2();
  server.send_head(server.await_request(), kOk + Headers{{"set-cookie", "lb=0123456789"}}, true);
  client.await_end(1);
  client.send_head(3, request("GET", "/") + Headers{{"cookie", "s=own"}, {"cookie", "lb=0123456789"}}, true);
  EXPECT_EQ(server.await_end(server.await_request()).field("cookie"), "lb=0123456789");
}

}  // namespace
}  // namespace postern::rig
