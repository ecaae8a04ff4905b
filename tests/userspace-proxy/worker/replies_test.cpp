// Replies arrive whole, and hold no secret and no token made from one.
#include "tests/userspace-proxy/worker/exchange_scene.hpp"

namespace postern::rig {
namespace {

using testing::HasSubstr;
using testing::Not;

// The credential goes to b.test, and a.test is only inspected.
struct RepliesTest : ExchangeScene {
  RepliesTest() {
    inspected.name = "inspected";
    inspected.inspect = true;
    allow({inspected, injecting("b.test", port)});
  }

  // What the sandbox reads of a stored secret, from an origin that serves whatever range it is asked for.
  std::string read_in_two_ranges() {
    const std::string file = "log: " + kKey + " end";
    std::string read;
    for (const char* range : {"bytes=0-7", "bytes=8-"}) {
      const std::string head = start(request("GET /log", fmt::format("Range: {}\r\n", range))).head;
      const std::string asked = head.substr(head.find("bytes=") + 6);
      const std::size_t first = std::stoul(asked);
      const std::string rest = asked.substr(asked.find('-') + 1);
      const std::size_t last = std::min(rest[0] == '\r' ? SIZE_MAX : std::stoul(rest), file.size() - 1);
      answer(fmt::format("Content-Range: bytes {}-{}/{}\r\n", first, last, file.size()),
             file.substr(first, last + 1 - first), "206 Partial Content");
      read += client->read_message().body;
    }
    return read;
  }

  HttpMessage batch(const std::string& actions, std::string_view fields = kLfsType) {
    start(with_body("POST /acme/app.git/info/lfs/objects/batch", R"({"operation":"download"})", kLfsType));
    answer(fields, R"({"objects":[{"oid":"1","actions":)" + actions + "}]}");
    return client->read_message();
  }

  EgressRule inspected = rule_for("a.test", port);
};

TEST_F(RepliesTest, AHostThatGetsNoCredentialKeepsItsCompression) {
  EXPECT_THAT(start(request("GET /", "Accept-Encoding: gzip, deflate\r\n")).head,
              HasSubstr("Accept-Encoding: gzip, deflate\r\n"));
  answer("Content-Encoding: deflate\r\n", raw_deflate("harmless"));
  EXPECT_EQ(client->read_message().body, raw_deflate("harmless"));

  start(request());
  answer("Content-Encoding: deflate\r\n", raw_deflate("it is " + kKey));
  EXPECT_NE(client->await_end(), Ending::clean);
  EXPECT_THAT(client->rest(), Not(HasSubstr("sk-")));
}

TEST_F(RepliesTest, AnUnknownCodingIsDeliveredUnlessTheHostGetsACredential) {
  const std::string archive = "BZh91AY&SY" + pattern(100000);
  const auto fetch = [&](const std::string& coding) {
    start(request());
    answer("Content-Encoding: " + coding + "\r\n", archive.substr(0, coding == "bzip2" ? 100 : SIZE_MAX));
    return client->read_message();
  };
  EXPECT_EQ(fetch("bzip2").body, archive.substr(0, 100));
  for (const char* coding : {"gzip, br", "gzip", "UTF-8"})
    EXPECT_TRUE(fetch(coding).body == archive) << coding;

  rule.http = {{.paths = {"/v1"}}};
  allow({rule, inspected});
  EXPECT_THAT(fetch("bzip2").body, HasSubstr("unscannable-reply"));
}

TEST_F(RepliesTest, TwoRangesUnderARuleWithoutInjectDoNotAddUpToTheSecret) {
  // A host that never got the credential cannot have stored it, and its ranges go on as they are.
  EXPECT_EQ(read_in_two_ranges(), "log: " + kKey + " end");
  rule.http = {{.paths = {"/v1"}}};
  allow({rule, inspected});
  EXPECT_EQ(read_in_two_ranges(), "log: " + kStars + " end");
  allow({inspected});
  EXPECT_EQ(read_in_two_ranges(), "log: " + kStars + " end");
}

TEST_F(RepliesTest, AGatewayGetsTheCredentialsOfTheRulesThatLeadToIt) {
  EgressRule through = injecting("b.test", port);
  through.upstream = {.host = "a.test", .port = port};
  allow({inspected, through});
  EXPECT_EQ(read_in_two_ranges(), "log: " + kStars + " end");
}

TEST_F(RepliesTest, ARangeThatTheClientSignedIsRefusedByName) {
  const auto signing = [&](const char* list) {
    return request("GET /o",
                   fmt::format("Range: bytes=1-2\r\nAuthorization: AWS4-HMAC-SHA256 Credential=orange, "
                               "SignedHeaders={}, Signature=1\r\n",
                               list));
  };
  EXPECT_THAT(relay(signing("host;range")).head, HasSubstr("bytes=1-2\r\n"));
  rule.http = {{.paths = {"/v1"}}};
  allow({rule, inspected});
  EXPECT_THAT(relay(signing("host")).head, HasSubstr("bytes=0-"));
  EXPECT_THAT(expect_refused(signing("host;range"), Reason::unsupported_request),
              HasSubstr("own signature covers it"));
}

TEST_F(RepliesTest, ACredentialWithMaskFalseDamagesNoDownload) {
  configuration.policy.credentials = {{.name = "model", .unmasked = true}, {.name = "other"}};
  configuration.credentials["model"].value = Secret("prod");
  configuration.credentials["other"].value = Secret("the-other-secret");
  allow({rule});
  EXPECT_THAT(start(request()).head, HasSubstr("prod\r\n"));
  answer("", "a product of the-other-secret");
  EXPECT_EQ(client->read_message().body, "a product of ****************");
}

TEST_F(RepliesTest, ATokenInAnLfsReplyIsWithheldUnlessItOpensAnotherStore) {
  const auto link = [](const std::string& href) {
    return R"({"download":{"href":")" + href +
           R"(","header":{"Authorization":"Basic bmV3","X-Other":"kept"}}})";
  };
  EXPECT_THAT(batch(link("https://a.test/objects/1")).body, HasSubstr("bmV3"));
  allow({rule});
  for (const char* href : {"https://A.test:443/objects/1", "/objects/1", "https://b.test/objects/1",
                           "https://outer-name.test/acme/app.git/gitlab-lfs/objects/1"}) {
    EXPECT_THAT(batch(link(href)).body,
                AllOf(HasSubstr(href), HasSubstr(R"("X-Other":"kept")"),
                      HasSubstr(R"("Authorization":"postern-placeholder")"), Not(HasSubstr("bmV3"))));
  }
  EXPECT_EQ(record.await_event(Layer::http, Reason::allowed, 2).detail,
            "a token in the reply was withheld; git fetch");
  EXPECT_THAT(batch(link("https://store.test/1")).body, HasSubstr(link("https://store.test/1")));
  EXPECT_EQ(batch(link("/1"), "Content-Encoding: gzip\r\n").status(), 502);

  start(with_body("POST /acme/app.git/info/lfs/objects/batch.json", "{}", kLfsType));
  answer(kLfsType, link("/1") + "not JSON");
  EXPECT_NE(client->await_end(), Ending::clean);
  EXPECT_THAT(client->rest(), Not(HasSubstr("bmV3")));
}

}  // namespace
}  // namespace postern::rig
