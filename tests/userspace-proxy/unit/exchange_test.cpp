// The chain of guards, and the states of an exchange, with no I/O.
#include "userspace-proxy/pipeline/exchange.hpp"

#include <gmock/gmock.h>

#include <string>
#include <utility>

#include "tests/userspace-proxy/fuzz/worker_parts.hpp"
#include "userspace-proxy/http/fields.hpp"

namespace postern::proxy {
namespace {

// Signs each hook with its letter. It collects a body if the path has its letter, and refuses if the query
// has.
template <char Letter>
class TracingGuard final : public Guard {
 public:
  using Guard::Guard;

  std::optional<Fault> on_head(Head& request) override {
    request.fields.push_back({std::string_view(&kLetter, 1), ""});
    collecting_ = request.path.find(Letter) != std::string_view::npos;
    if (request.query.find(Letter) == std::string_view::npos) return std::nullopt;
    return Fault{Reason::bad_request, {Letter}};
  }
  std::optional<Fault> on_body(std::string_view bytes) override {
    seen_ += bytes;
    return std::nullopt;
  }
  bool collects() const override { return collecting_; }
  std::optional<Fault> end_collecting(Head&) override {
    collecting_ = false;
    seen_ += Letter;
    return std::nullopt;
  }
  std::string_view held_body() const override { return seen_; }
  void release_body() override { seen_.clear(); }
  std::optional<Fault> send_body(std::string_view bytes) override {
    return Guard::send_body(std::string(bytes) + Letter);
  }
  std::optional<Fault> reply_body(std::string_view bytes) override {
    return Guard::reply_body(std::string(bytes) + Letter);
  }
  void describe(FlowEvent&, std::string& detail) const override { add_note(detail, Letter + ('=' + seen_)); }

 private:
  static constexpr char kLetter = Letter;
  std::string seen_;
  bool collecting_ = false;
};

// Returns what reaches either end of the chain as a fault's detail.
struct EchoingEnds final : Guard {
  using Guard::Guard;
  std::optional<Fault> send_body(std::string_view bytes) override { return Fault{{}, std::string(bytes)}; }
  std::optional<Fault> reply_body(std::string_view bytes) override { return Fault{{}, std::string(bytes)}; }
};

class ChainOfThree : public testing::Test {
 protected:
  std::string seen() const {
    FlowEvent event;
    std::string detail;
    chain.describe(event, detail);
    return detail;
  }

  WorkerParts parts{Configuration{}};
  GuardServices services{parts.settings, parts.recorder};
  const Destination destination;
  GuardContext context{services, destination};
  EchoingEnds ends{context};
  GuardChain<TracingGuard<'a'>, TracingGuard<'b'>, TracingGuard<'c'>> chain{context, ends};
};

TEST_F(ChainOfThree, ChecksInOrderAndStopsAtTheFirstFault) {
  Head allowed;
  EXPECT_FALSE(chain.on_head(allowed));
  EXPECT_EQ(allowed.fields, (Fields{{"a", ""}, {"b", ""}, {"c", ""}}));
  Head refused{.query = "?cb"};
  EXPECT_EQ(chain.on_head(refused).value().detail, "b");
  EXPECT_EQ(refused.fields, (Fields{{"a", ""}, {"b", ""}}));
}

TEST_F(ChainOfThree, FiltersARequestInOrderAndAReplyInReverse) {
  EXPECT_EQ(chain.send_body(">").value().detail, ">abc");
  EXPECT_EQ(chain.reply_body("<").value().detail, "<cba");
}

TEST_F(ChainOfThree, LaterGuardsSeeOnlyWhatACollectorMakesOfTheBody) {
  Head request{.path = "/ac"};
  ASSERT_FALSE(chain.on_head(request));
  ASSERT_FALSE(chain.on_body("1"));
  ASSERT_FALSE(chain.on_body("2"));
  EXPECT_TRUE(chain.collects());
  EXPECT_EQ(seen(), "c=; b=; a=12");
  ASSERT_FALSE(chain.end_collecting(request));
  EXPECT_FALSE(chain.collects());
  EXPECT_EQ(chain.held_body(), "12ac");
  EXPECT_EQ(seen(), "c=12ac; b=12a; a=");
}

struct KeepingStream : Stream {
  void on_head(Head& head) override {
    status = head.status;
    authorization = value_of(head.fields, "authorization");
  }
  void on_body(std::string_view bytes) override { body += bytes; }
  void on_end(Fields&) override { ended = true; }
  void on_abort(const Fault&) override { aborted = true; }
  bool ready() const override { return body.size() < room; }
  void on_ready() override {}

  std::size_t room = SIZE_MAX;
  int status = 0;
  std::string authorization;
  std::string body;
  bool ended = false;
  bool aborted = false;
};

class ExchangeStates : public testing::Test, public Origins {
 protected:
  using State = Exchange::State;

  static Configuration allowing(std::vector<Injection> inject = {}, const CredentialValue& key = {}) {
    const EgressRule rule{.hosts = {"a.test"},
                          .ports = {443},
                          .http = {{.methods = {"PUT"}, .paths = {"/ok"}}},
                          .inject = std::move(inject)};
    return {.policy = {.egress = {rule}}, .credentials = {{"key", key}}};
  }
  static Configuration signing() {
    return allowing({{.credential = "key", .kind = Injection::Kind::sigv4, .region = "r", .service = "sqs"}},
                    {Secret("AKIAEXAMPLE:the-secret-access-key")});
  }

  void request(const Route&, Borrower& asking) override { borrower = &asking; }
  void withdraw(Borrower&) override { ++withdrawals; }

  void reconfigure(const Configuration& configuration) {
    const LiveSettings old = std::exchange(parts.settings, std::make_unique<Settings>(configuration));
    exchange.review();
  }
  void send_whole(std::string_view body) {
    exchange.on_head(head);
    exchange.on_body(body);
    exchange.on_end(no_trailers);
  }
  void connect() { borrower->on_origin(origin, {}, true); }
  void reply(std::uint16_t status) {
    Head reply_head{.status = status};
    borrower->on_head(reply_head);
  }
  void expect_recorded(Reason reason) {
    EXPECT_EQ(exchange.state(), State::finished);
    EXPECT_EQ(pipeline.in_flight, 0);
    EXPECT_EQ(parts.drain([&](const FlowEvent& event) { EXPECT_EQ(event.reason, reason); }), 1);
  }

  WorkerParts parts{allowing()};
  Pipeline pipeline{parts.settings, parts.recorder, *this};
  const Destination destination{.host = "a.test", .dialled = {.port = 443}, .protocol = Protocol::tls};
  Head head{.method = "PUT", .host = "a.test", .path = "/ok", .has_body = true};
  Fields no_trailers;
  Borrower* borrower = nullptr;
  int withdrawals = 0;
  KeepingStream client;
  KeepingStream origin;
  Exchange exchange{pipeline, destination, client};
};

TEST_F(ExchangeStates, AReplyMayEndBeforeItsRequest) {
  EXPECT_EQ(exchange.state(), State::judging);
  exchange.on_head(head);
  EXPECT_EQ(exchange.state(), State::awaiting_origin);
  EXPECT_FALSE(exchange.ready());
  connect();
  reply(100);
  EXPECT_EQ(exchange.state(), State::awaiting_reply);
  reply(200);
  EXPECT_EQ(exchange.state(), State::replying);
  borrower->on_end(no_trailers);
  EXPECT_EQ(exchange.state(), State::replied);
  exchange.on_body("late");
  exchange.on_end(no_trailers);
  EXPECT_EQ(origin.body, "late");
  EXPECT_FALSE(origin.aborted);
  expect_recorded(Reason::unchecked_address);
}

TEST_F(ExchangeStates, ADeniedRequestAsksForNoOrigin) {
  head.path = "/other";
  exchange.on_head(head);
  EXPECT_EQ(borrower, nullptr);
  EXPECT_EQ(client.status, 403);
  expect_recorded(Reason::request_not_allowed);
}

TEST_F(ExchangeStates, WaitsForAMintedCredentialBeforeItAsksForAnOrigin) {
  const std::vector<Injection> bearer{{.credential = "key", .name = "authorization"}};
  pipeline.demand = [](const std::string&) { return true; };
  reconfigure(allowing(bearer, {.on_demand = true}));
  exchange.on_head(head);
  EXPECT_EQ(exchange.state(), State::routing);
  EXPECT_EQ(borrower, nullptr);
  reconfigure(allowing(bearer, {Secret("the-minted-key")}));
  ASSERT_EQ(exchange.state(), State::awaiting_origin);
  connect();
  EXPECT_EQ(origin.authorization, "the-minted-key");
  EXPECT_TRUE(head.fields.empty());
}

TEST_F(ExchangeStates, WithdrawsFromThePoolOnlyWhileItWaitsThere) {
  exchange.on_head(head);
  reconfigure(allowing());
  EXPECT_EQ(withdrawals, 1);
  connect();
  reconfigure(allowing());
  borrower->on_unprocessed({Reason::origin_failed});
  EXPECT_EQ(exchange.state(), State::awaiting_origin);
  EXPECT_EQ(withdrawals, 1);
  exchange.on_abort({Reason::client_gone});
  EXPECT_EQ(withdrawals, 2);
  expect_recorded(Reason::client_gone);
}

TEST_F(ExchangeStates, AFaultBreaksOffAReplyThatHasBegun) {
  exchange.on_head(head);
  connect();
  reply(200);
  borrower->on_abort({Reason::origin_failed});
  EXPECT_EQ(client.status, 200);
  EXPECT_TRUE(client.aborted);
  expect_recorded(Reason::origin_failed);
}

TEST_F(ExchangeStates, AHeldBodyNeedsNoOriginAndThenLeavesAtTheOriginsPace) {
  const std::string body(100000, 'x');
  reconfigure(signing());
  exchange.on_head(head);
  exchange.on_body(body);
  EXPECT_EQ(exchange.state(), State::screening);
  EXPECT_TRUE(exchange.ready());
  EXPECT_EQ(borrower, nullptr);
  exchange.on_end(no_trailers);
  origin.room = 1;
  connect();
  EXPECT_THAT(origin.authorization, testing::StartsWith("AWS4-HMAC-SHA256"));
  EXPECT_LT(origin.body.size(), body.size());
  EXPECT_FALSE(origin.ended);
  origin.room = SIZE_MAX;
  borrower->on_ready();
  EXPECT_EQ(origin.body, body);
  EXPECT_TRUE(origin.ended);
  EXPECT_EQ(pipeline.payload_bytes, body.size());
  reply(200);
  borrower->on_end(no_trailers);
  EXPECT_EQ(pipeline.payload_bytes, 0);
  expect_recorded(Reason::unchecked_address);
}

TEST_F(ExchangeStates, AHeldBodyGoesOnAfterAnEarlyReply) {
  const std::string body(100000, 'x');
  reconfigure(signing());
  send_whole(body);
  origin.room = 1;
  connect();
  reply(200);
  borrower->on_end(no_trailers);
  EXPECT_TRUE(client.ended);
  EXPECT_EQ(exchange.state(), State::replied);
  origin.room = SIZE_MAX;
  borrower->on_ready();
  EXPECT_EQ(origin.body.size(), body.size());
  EXPECT_TRUE(origin.ended);
  EXPECT_FALSE(origin.aborted);
  expect_recorded(Reason::unchecked_address);
}

TEST_F(ExchangeStates, AHeldBodyThatIsBrokenOffCountsAlikeInTheRecordAndTheBudget) {
  Configuration configuration = signing();
  configuration.policy.egress[0].max_upload = 1000000;
  reconfigure(configuration);
  send_whole(std::string(100000, 'x'));
  origin.room = 1;
  connect();
  borrower->on_abort({Reason::origin_failed});
  std::uint64_t recorded = 0;
  parts.drain([&](const FlowEvent& event) { recorded += event.bytes_out; });
  const UploadBudget budget(*parts.settings, parts.recorder, parts.settings->matcher.policy().egress[0]);
  EXPECT_GT(recorded, origin.body.size());
  EXPECT_TRUE(budget.covers(1000000 - recorded));
  EXPECT_FALSE(budget.covers(1000000 - recorded + 1));
}

TEST_F(ExchangeStates, AnUpdateThatMakesTheMethodMatterEndsAHeldBodyThatWasNotSearched) {
  head.method = "POST";
  head.fields = {{"content-type", "application/x-www-form-urlencoded"}};
  Configuration configuration = signing();
  configuration.policy.egress[0].http[0].methods = {};
  reconfigure(configuration);
  send_whole("_method=DELETE");
  reconfigure(configuration);
  EXPECT_EQ(exchange.state(), State::awaiting_origin);
  configuration.policy.egress[0].http[0].methods = {"POST"};
  reconfigure(configuration);
  EXPECT_TRUE(client.aborted);
  expect_recorded(Reason::policy_changed);
}

TEST_F(ExchangeStates, AnUpdateToAGitRuleEndsAnLfsBatchCallThatWasNotRead) {
  head.method = "POST";
  head.path = "/acme/app.git/info/lfs/objects/batch";
  head.fields = {{"content-type", "application/vnd.git-lfs+json"}};
  Configuration configuration = signing();
  configuration.policy.egress[0].http = {};
  reconfigure(configuration);
  send_whole(R"({"operation":"upload"})");
  reconfigure(configuration);
  EXPECT_EQ(exchange.state(), State::awaiting_origin);
  configuration.policy.egress[0].git.fetch = {"acme/app"};
  reconfigure(configuration);
  EXPECT_TRUE(client.aborted);
  expect_recorded(Reason::policy_changed);
}

TEST_F(ExchangeStates, AnLfsBatchCallThatWasReadOutlivesAnUpdate) {
  head.method = "POST";
  head.path = "/acme/app.git/info/lfs/objects/batch";
  head.fields = {{"content-type", "application/vnd.git-lfs+json"}};
  Configuration configuration = allowing();
  configuration.policy.egress[0].git.fetch = {"acme/app"};
  reconfigure(configuration);
  send_whole(R"({"operation":"download"})");
  reconfigure(configuration);
  EXPECT_EQ(exchange.state(), State::awaiting_origin);
}

TEST_F(ExchangeStates, ABodyThatWaitsToBeSignedIsStillSearchedForAMethod) {
  head.method = "POST";
  head.fields = {{"content-type", "application/x-www-form-urlencoded"}};
  Configuration configuration = signing();
  configuration.policy.egress[0].http[0].methods = {"POST"};
  reconfigure(configuration);
  exchange.on_head(head);
  exchange.on_body("a=1&");
  EXPECT_EQ(exchange.state(), State::screening);
  exchange.on_body("_method=DELETE");
  EXPECT_EQ(borrower, nullptr);
  expect_recorded(Reason::method_override);
}

}  // namespace
}  // namespace postern::proxy
