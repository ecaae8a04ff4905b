// The agent against an API server that the test plays: watches that break or expire, tokens, and Events.
#include <gmock/gmock.h>

#include <condition_variable>

#include "agent/control/agent_settings.hpp"
#include "agent/kubernetes/watch/events.hpp"
#include "agent/kubernetes/watch/watch.hpp"
#include "agent/manager/pods/event_queue.hpp"
#include "common/policy/loader/compile.hpp"
#include "tests/agent/kubernetes/fake_api.hpp"

namespace postern::kubernetes {
namespace {

using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;

class Api : public FakeApi {
 protected:
  void start_following(std::string collection = "/things?") {
    const auto hear = [this](const std::string& line) {
      const std::scoped_lock lock(mutex);
      heard.push_back(line);
      news.notify_one();
    };
    const Follower follower{
        [hear, line = std::string()](const Page& page, bool first) mutable -> Async<> {
          if (first) line = "list";
          for (const std::string& each : page.objects) line += " " + read_identity(each).name;
          if (page.next.empty()) hear(line);
          co_return;
        },
        [hear](const Change& one) -> Async<> {
          hear((one.kind == Change::Kind::put ? "put " : "erase ") + read_identity(one.object).name);
          co_return;
        },
        [hear](const std::string& trouble) { hear(trouble.empty() ? "watching" : trouble); }};
    start(follow(server, std::move(collection), follower));
  }

  std::string next_heard() {
    std::unique_lock lock(mutex);
    if (!news.wait_for(lock, std::chrono::milliseconds(kTimeoutMs), [this] { return !heard.empty(); }))
      throw Error("the follower heard nothing");
    std::string line = heard.front();
    heard.pop_front();
    return line;
  }

  // Leaves the follower with `a` at version 10, and returns its open watch.
  Call reach_watch() {
    come_up();
    start_following();
    next_call().answer(200, list("10", object("a", "7")));
    EXPECT_EQ(next_heard(), "list a");
    Call watch = next_call();
    EXPECT_THAT(watch.request.target, AllOf(HasSubstr("watch=true"), EndsWith("resourceVersion=10")));
    watch.open_stream();
    EXPECT_EQ(next_heard(), "watching");
    return watch;
  }

  std::condition_variable news;
  std::deque<std::string> heard;
  EventQueue events;
};

TEST_F(Api, PagesOfPoliciesGrowAndAHeavyOneIsAskedForAgainWithFew) {
  come_up();
  start_following(all_policies());
  const auto answer = [&](const char* query, const std::string& page) {
    const Call call = next_call();
    EXPECT_THAT(call.request.target, EndsWith(query));
    call.answer(200, page);
  };
  const std::string padding(5U << 20U, ' ');
  answer("limit=8", list("10", object("a", "1"), "b"));
  answer("limit=16&continue=b", list("10", object("b", "2"), "c"));
  answer("limit=32&continue=c", list("10", object("c", "3") + padding, "d"));
  answer("limit=8&continue=c", list("10", object("c", "3") + padding, "d"));
  answer("limit=8&continue=d", list("10", object("d", "4")));
  EXPECT_EQ(next_heard(), "list a b c d");
}

TEST_F(Api, AWatchThatEndsGoesOnFromItsLastWholeChange) {
  reach_watch().send(change("ADDED", object("b", "11")) + change("DELETED", object("a", "12")) +
                     change("BOOKMARK", object("", "20")) + R"({"type":"ADDED","object":{"meta)");
  EXPECT_EQ(next_heard(), "put b");
  EXPECT_EQ(next_heard(), "erase a");
  const Call again = next_call();
  EXPECT_THAT(again.request.target, EndsWith("resourceVersion=20"));
  again.open_stream();
  EXPECT_EQ(next_heard(), "watching");
}

TEST_F(Api, AnExpiredWatchListsAgain) {
  reach_watch().send(change("ERROR", R"({"code":410,"message":"too old resource version"})"));
  EXPECT_THAT(next_heard(), HasSubstr("410: too old"));
  next_call().answer(200, list("50", object("b", "40")));
  EXPECT_EQ(next_heard(), "list b");

  // The server may also say so before it starts the stream.
  next_call().answer(410, R"({"message":"gone"})");
  EXPECT_THAT(next_heard(), HasSubstr("410: gone"));
  EXPECT_THAT(next_call().request.target, Not(HasSubstr("watch=")));
}

TEST_F(Api, ARotatedTokenIsUsedAtTheNextRequest) {
  EXPECT_THAT(reach_watch().bytes, HasSubstr("Authorization: Bearer first\r\n"));
  const Call stale = next_call();
  set_token("second");
  stale.answer(401, R"({"message":"Unauthorized"})");
  EXPECT_THAT(next_heard(), HasSubstr("401"));
  EXPECT_THAT(next_call().bytes,
              AllOf(HasSubstr("Authorization: Bearer second\r\n"), HasSubstr("resourceVersion=10")));
}

TEST_F(Api, AServerThatIsAwayIsReportedAndNeverReadsAsAnEmptyList) {
  start_following();
  EXPECT_THAT(next_heard(), HasSubstr("cannot reach the API server"));
  come_up();
  next_call().answer(503, "starting");
  next_call().answer(200, "{}");
  next_call().answer(200, list("10", object("a", "7")));
  std::string line;
  while (!(line = next_heard()).starts_with("list")) EXPECT_NE(line, "watching");
  EXPECT_EQ(line, "list a");
}

TEST_F(Api, AListCountsOnlyOnceEveryPageHasCome) {
  come_up();
  start_following();
  next_call().answer(200, list("10", object("a", "1"), "page/2"));
  next_call().answer(410, R"({"message":"the continue token has expired"})");
  EXPECT_THAT(next_heard(), HasSubstr("has expired"));
  next_call().answer(200, list("20", object("a", "1"), "page/2"));
  const Call second = next_call();
  EXPECT_THAT(second.request.target, EndsWith("continue=page%2F2"));
  second.answer(200, list("20", object("b", "2")));
  EXPECT_EQ(next_heard(), "list a b");
}

TEST_F(Api, AnEventWaitsForTheServerAndStaysText) {
  events.raise({{"space", "pod", "uid"}, "First", "a \"quote\"\n\x1b[2J\xff"});
  events.raise({{"space", "pod", "uid"}, "Second", "text"});
  events.raise({{"space", "pod", "uid"}, "Third", "text"});
  const auto post_all = [this]() -> Async<> {
    kube::Client client(server);
    for (bool is_posted = true;;)
      is_posted = co_await post_event(client, "node", co_await events.take(!is_posted));
  };
  start(post_all());
  come_up();
  next_call().answer(503, "");
  const Call first = next_call();
  EXPECT_EQ(first.request.target, "/api/v1/namespaces/space/events");
  EXPECT_THAT(first.request.body, AllOf(HasSubstr(R"("reason":"First")"), HasSubstr(R"(a \"quote\")"),
                                        Not(HasSubstr("\\u001b")), Not(HasSubstr("\xff"))));
  first.answer(201, "{}");
  // One that will never be taken does not hold up the rest.
  next_call().answer(403, R"({"message":"the namespace is being deleted"})");
  EXPECT_THAT(next_call().request.body, HasSubstr("Third"));
  TearDown();
  EXPECT_EQ(events.dropped(), 1);
}

TEST_F(Api, DenialsCannotCrowdOutOtherEvents) {
  for (int count = 0; count < 5000; ++count) events.raise({.reason = "EgressDenied", .expendable = true});
  const std::uint64_t dropped = events.dropped();
  EXPECT_GT(dropped, 4900);
  events.raise({.reason = "PolicyDeleted"});
  EXPECT_EQ(events.dropped(), dropped);
}

TEST(ApiServerSetting, NeverSendsTheTokenInTheClearOverANetwork) {
  EXPECT_EQ(find_api_server({.api_server = "https://api.test/"}), "https://api.test");
  for (const char* url : {"http://192.0.2.1:8080", "http://127.0.0.1.test", "api.test"})
    EXPECT_THAT(error_of([&] { find_api_server({.api_server = url}); }), HasSubstr("must be https://"));
}

TEST(ChangeReader, GivesTheSameChangesAtEverySplit) {
  const std::string bytes = change("ADDED", object("a", "1")) + change("MODIFIED", object("a", "2"));
  for (std::size_t cut = 0; cut <= bytes.size(); ++cut) {
    ChangeReader reader;
    std::string versions;
    for (const std::string& part : {bytes.substr(0, cut), bytes.substr(cut)})
      for (const std::string& line : reader.feed(part)) versions += read_change(line).version;
    ASSERT_EQ(versions, "12") << cut;
  }
}

TEST(PolicyObjects, OneTenantsBadPolicyIsOnlyItsOwnError) {
  const std::string deep = std::string(9000, '[') + std::string(9000, ']');
  const Page page = read_page(list("1", fmt::format(R"({{"metadata":{{"name":"deep"}},"spec":{{"deny":{}}}}},
      {{"metadata":{{"name":"misspelt"}},"spec":{{"egres":[]}}}},
      {{"metadata":{{"name":"good"}},"spec":{{"egress":[{{"hosts":["a.test"]}}]}}}})",
                                                    deep)));
  ASSERT_EQ(page.objects.size(), 3);
  const auto compiled = [&](std::size_t index) {
    return compile({read_policy(page.objects[index]).text, "p"});
  };
  EXPECT_NE(error_of([&] { compiled(0); }), "");
  EXPECT_THAT(error_of([&] { compiled(1); }), HasSubstr("did you mean \"egress\""));
  EXPECT_EQ(compiled(2).policy.egress.size(), 1);
}

TEST(PolicyObjects, AFinalizerDoesNotHideADeletion) {
  EXPECT_FALSE(read_policy(R"({"metadata":{"name":"a"}})").deleting);
  EXPECT_TRUE(
      read_policy(R"({"metadata":{"name":"a","deletionTimestamp":"2030-01-01T00:00:00Z"}})").deleting);
}

TEST(PolicyObjects, AChangeOfMetadataIsNoEdit) {
  EXPECT_EQ(read_policy(R"({"metadata":{"name":"a","resourceVersion":"1"},"spec":{}})").text,
            read_policy(R"({"metadata":{"name":"a","labels":{"x":"y"}},"spec":{},"status":{}})").text);
}

}  // namespace
}  // namespace postern::kubernetes
