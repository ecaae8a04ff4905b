// A rule's budget of tokens, through the real worker.
#include "tests/userspace-proxy/llm/guarded_worker.hpp"

namespace postern::rig {
namespace {

// The budget has room for two of these calls at their most, and not for three.
struct TokenBudgetTest : ModelGuardTest {
  TokenBudgetTest() {
    rule.llm->max_tokens = 250'000;
    allow({rule});
  }
  std::uint64_t left() {
    const std::string body =
        expect_refused(post(R"({"model":"good","max_tokens":1e9})", "/v1/messages"), Reason::token_limit)
            .body;
    EXPECT_THAT(body, HasSubstr("permission_error"));
    return std::stoull(body.substr(body.find("\"detail\":\"") + 10));
  }
  // Both ends of a call whose reply has begun with these events.
  std::pair<Wire, Wire> stream(const std::string& events) {
    Wire client = send(call);
    Wire server = origin.accept();
    server.read_message();
    server.send("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nContent-Length: 999\r\n\r\n" + events);
    client.read_head();
    client.read(events.size());
    return {std::move(client), std::move(server)};
  }

  const std::string asked = R"({"model":"good","max_tokens":90000})", call = post(asked, "/v1/messages");
  const std::uint64_t most = 98'001 + asked.size();
  const std::string first = "data: {\"message\":{\"usage\":{\"input_tokens\":7,\"output_tokens\":1}}}\n\n";
  const std::string last = "data: {\"usage\":{\"output_tokens\":3}}\n\n";
};

TEST_F(TokenBudgetTest, ParallelCallsAreEachChargedTheirMostUntilTheyEnd) {
  auto one = stream(first), other = stream(first);
  expect_refused(call, Reason::token_limit);
  EXPECT_EQ(left(), 250'000 - 2 * most);
  one.second.send(last);
  one.first.read(last.size());
  EXPECT_EQ(left(), 250'000 - most - 10);
  relay(send(call), R"({"usage":{"input_tokens":1,"output_tokens":2,"cache_read_input_tokens":4}})");
  EXPECT_EQ(left(), 250'000 - most - 17);
}

TEST_F(TokenBudgetTest, CallsThatWaitForAConnectionCannotShareTheSameRoom) {
  Http2Peer client = connect();
  for (const std::uint32_t id : {1U, 3U, 5U}) {
    client.send_head(id, request("POST", "/v1/messages") + Headers{{"content-type", "application/json"}});
    client.send_body(id, asked, true);
  }
  Http2Peer server = accept_http2();
  record.await_event(Layer::http, Reason::token_limit);
  for (int i = 0; i < 2; ++i) EXPECT_THAT(server.await_end(server.await_request()).body, HasSubstr("90000"));
  EXPECT_THAT(client.await_end(5).body, HasSubstr("token-limit"));
}

TEST_F(TokenBudgetTest, NeitherACutNorAKillNorAnUpdateGivesAnythingBack) {
  auto cut = stream(first);
  cut.first.reset();
  record.await_event(Layer::http, Reason::client_gone);
  EXPECT_EQ(left(), 250'000 - most);
  auto open = stream(first);
  kill_worker();
  start_worker();
  rule.max_upload = 1 << 20;
  allow({rule_for("b.test", port), rule});
  expect_refused(call, Reason::token_limit);
  rule.llm->max_tokens = 300'000;
  allow({rule});
  EXPECT_EQ(left(), 300'000 - 2 * most);
  relay(send(call));
  EXPECT_EQ(left(), 300'000 - 3 * most);
  relay(send(post(asked, "/v1/messages/count_tokens")));
}

TEST_F(TokenBudgetTest, ACallThatIsTurnedDownIsFreeAndAnExcessIsCharged) {
  for (const int status : {400, 429, 529, 504}) {
    Wire client = send(call);
    Wire server = origin.accept();
    server.read_message();
    server.send(fmt::format("HTTP/1.1 {} No\r\nConnection: close\r\nContent-Length: 0\r\n\r\n", status));
    EXPECT_EQ(client.read_message().status(), status);
    EXPECT_EQ(left(), 250'000 - (status == 504 ? most : 0));
  }
  auto open = stream("data: {\"message\":{\"usage\":{\"input_tokens\":900000}}}\n\n");
  EXPECT_EQ(left(), 0);
}

}  // namespace
}  // namespace postern::rig
