// Pushes under a rule on refs, through the real worker.
#include <gmock/gmock.h>
#include <zlib.h>

#include "tests/userspace-proxy/worker/exchange_scene.hpp"

namespace postern::rig {
namespace {

using testing::HasSubstr;
using testing::Not;

const std::string kOld(40, '1'), kNew(40, '2'), kNone(40, '0');
const std::string kPushLine = "POST /acme/app.git/git-receive-pack";
const std::string kPushType = "Content-Type: application/x-git-receive-pack-request\r\n";
const std::string kReports = std::string(1, '\0') + " report-status";
const std::string kOwnRef = "refs/heads/agent/a";

std::string pkt(const std::string& text) {
  return fmt::format("{:04x}{}", text.size() + 4, text);
}

std::string update(const std::string& ref) {
  return kOld + ' ' + kNew + ' ' + ref;
}

std::string push_of(const std::string& ref) {
  return pkt(update(ref) + kReports) + "0000PACK";
}

std::string certified(const std::vector<std::string>& lines) {
  std::string body = pkt("push-cert" + kReports) + pkt("certificate version 0.1\n");
  for (const std::string& line : lines) body += pkt(line);
  return body + pkt("-----END PGP SIGNATURE-----\n") + pkt("push-cert-end\n") + "0000PACK";
}

std::string gzipped(const std::string& text) {
  std::string out(text.size() + 1024, '\0');
  z_stream stream{};
  deflateInit2(&stream, 6, Z_DEFLATED, 31, 8, Z_DEFAULT_STRATEGY);
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(text.data()));
  stream.avail_in = static_cast<uInt>(text.size());
  stream.next_out = reinterpret_cast<Bytef*>(out.data());
  stream.avail_out = static_cast<uInt>(out.size());
  deflate(&stream, Z_FINISH);
  out.resize(stream.total_out);
  deflateEnd(&stream);
  return out;
}

struct PushTest : ExchangeScene {
  PushTest() {
    rule.git.push_refs = {{"acme/app", {"refs/heads/agent/**"}}};
    allow({rule});
  }

  // Returns the reply.
  HttpMessage refuse(const std::string& body, Reason reason, const std::string& fields = kPushType) {
    const std::size_t earlier = record.events(Layer::http, reason).size();
    Wire wire = dial_tls("a.test", port);
    wire.send(with_body(kPushLine, body, fields));
    HttpMessage reply = wire.read_message();
    EXPECT_THAT(reply.body, HasSubstr(reason_name(reason))) << body.substr(0, 300);
    EXPECT_EQ(record.await_event(Layer::http, reason, earlier + 1).verdict, Verdict::deny);
    EXPECT_FALSE(origin.was_dialled()) << body.substr(0, 300);
    return reply;
  }
};

TEST_F(PushTest, NothingLeavesUntilTheCommandsEndAndThenThePackStreams) {
  const std::string body = push_of(kOwnRef);
  Wire sender = dial_tls("a.test", port);
  sender.send(request(kPushLine, kPushType + std::string(kChunkedField)));
  for (const char byte : body.substr(0, body.size() - 5)) sender.send(chunk({&byte, 1}));
  refuse(push_of("refs/heads/main"), Reason::ref_not_allowed);

  sender.send(chunk("0PACK"));
  Wire receiver = origin.accept();
  EXPECT_THAT(receiver.read_through(body), HasSubstr(kKey));
  sender.send(chunk("more of it"));
  receiver.read_through("more of it");
  sender.send("0\r\n\r\n");
  receiver.read_through("0\r\n\r\n");
  receiver.send("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n");
  EXPECT_EQ(record.await_event(Layer::http, Reason::allowed).operations, "update:" + kOwnRef);
}

TEST_F(PushTest, OneRefusedRefRefusesAllAndTheReportSaysWhich) {
  const HttpMessage reply =
      refuse(pkt(update(kOwnRef) + kReports) + pkt(kOld + ' ' + kNone + ' ' + kOwnRef + "b") + "0000",
             Reason::ref_not_allowed);
  EXPECT_EQ(reply.status(), 200);
  EXPECT_EQ(reply.body, pkt("unpack ok\n") +
                            pkt("ng " + kOwnRef + " postern: another ref of this push is refused\n") +
                            pkt(fmt::format("ng {}b postern: ref-not-allowed ({})\n", kOwnRef,
                                            reason_hint(Reason::ref_not_allowed))) +
                            "0000");
  const FlowEvent event = record.await_event(Layer::http, Reason::ref_not_allowed);
  EXPECT_EQ(event.operations, "update:" + kOwnRef + ",delete:" + kOwnRef + "b");
  EXPECT_EQ(event.detail, "delete:" + kOwnRef + "b; git push");
  EXPECT_EQ(event.credentials, "");
  EXPECT_EQ(refuse(pkt(update("refs/heads/main")) + "0000PACK", Reason::ref_not_allowed).status(), 403);
}

TEST_F(PushTest, ARefusalIsOnTheRecordAtOnceAndIsAnsweredWhenThePackEnds) {
  Wire sender = dial_tls("a.test", port);
  sender.send(request(kPushLine, kPushType + std::string(kChunkedField)) + chunk(push_of("refs/heads/main")));
  record.await_event(Layer::http, Reason::ref_not_allowed);
  allow({rule});
  sender.send(chunk(pattern(8 << 20)) + "0\r\n\r\n");
  EXPECT_THAT(sender.read_message().head, Not(HasSubstr("close")));
  sender.send(with_body(kPushLine, "0000", kPushType));
  EXPECT_EQ(origin.accept().read_message().body, "0000");
  EXPECT_EQ(record.events(Layer::http, Reason::ref_not_allowed).size(), 1U);
}

TEST_F(PushTest, GzipIsReadAndSentOnAsItCame) {
  const std::string fields = kPushType + "Content-Encoding: gzip\r\n";
  const std::string body = gzipped(push_of(kOwnRef) + pattern(1 << 20));
  EXPECT_TRUE(relay(with_body(kPushLine, body, fields)).body == body);
  refuse(gzipped(push_of("refs/heads/main")), Reason::ref_not_allowed, fields);
  refuse(gzipped(pkt(update(kOwnRef) + kReports)) + gzipped(pkt(update("refs/heads/main")) + "0000PACK"),
         Reason::ref_not_allowed, fields);
  refuse(push_of(kOwnRef), Reason::ambiguous_body, fields);
  refuse(push_of(kOwnRef), Reason::ambiguous_body, kPushType + "Content-Encoding: br\r\n");
  refuse(push_of(kOwnRef), Reason::ambiguous_body, "Content-Type: text/plain\r\n");
}

TEST_F(PushTest, WhatTwoServersCouldReadDifferentlyIsRefused) {
  const std::string first = pkt(update(kOwnRef) + kReports), main = update("refs/heads/main");
  const std::string signature = "-----BEGIN PGP SIGNATURE-----\n";
  const std::string signed_push =
      certified({"\n", update(kOwnRef) + '\n', signature, "Comment: a b\n", "\n", "abc=\n"});
  EXPECT_EQ(relay(with_body(kPushLine, signed_push, kPushType)).body, signed_push);
  std::string many = first;
  while (many.size() <= std::size_t{4} << 20U) many += pkt(update(kOwnRef));
  for (const std::string& body :
       std::vector<std::string>{"",
                                first,
                                first + "0001" + pkt(main) + "0000",
                                first + "0004" + pkt(main) + "0000",
                                first + "+05a",
                                first + pkt(update(kOwnRef) + '\n' + main) + "0000",
                                first + pkt(update(kOwnRef) + '\0' + main) + "0000",
                                push_of("refs/heads/agent/../main"),
                                push_of("refs/heads/agent/a refs/heads/main"),
                                push_of("HEAD"),
                                push_of(kOwnRef + std::string(5000, 'a')),
                                pkt(kOld + " " + std::string(64, '2') + " " + kOwnRef) + "0000",
                                first + pkt(std::string("push-cert") + '\0') + "0000",
                                first + "0000PA",
                                many + "0000",
                                certified({main + '\n', "\n", signature}),
                                certified({"nonce a\n\n" + main + '\n', "\n", signature}),
                                certified({"\n", update(kOwnRef), "/../../main\n", signature}),
                                certified({"\n", update(kOwnRef) + '\n', signature, main + '\n'}),
                                certified({"\n", update(kOwnRef) + '\n', signature, signature}),
                                signed_push.substr(0, signed_push.size() - 8) + pkt(main + '\n') + "0000"}) {
    refuse(body, Reason::ambiguous_body);
  }
  refuse(certified({"\n", main + '\n', signature}), Reason::ref_not_allowed);
  refuse(first + "0000" + pkt("mr.create") + pkt("mr.auto_merge") + "0000PACK", Reason::unsupported_request);
}

TEST_F(PushTest, UnderABareNameAnyPushPassesAndItsRefsAreRecorded) {
  rule.git = {.push = {"acme/app"}};
  allow({rule});
  relay(with_body(kPushLine, pkt(kOld + ' ' + kNone + " refs/heads/main") + "0000", kPushType));
  EXPECT_EQ(record.await_event(Layer::http, Reason::allowed).operations, "delete:refs/heads/main");
  EXPECT_EQ(relay(with_body(kPushLine, "junk", kPushType)).body, "junk");
  EXPECT_THAT(record.await_event(Layer::http, Reason::allowed, 2).detail,
              HasSubstr("its refs could not be read"));
}

TEST_F(PushTest, APushUnderWayIsCutWhenItsRefsAreNoLongerAllowed) {
  const GitAccess limited = rule.git;
  std::size_t cuts = 0;
  for (const GitAccess& before :
       {GitAccess{.push = {"acme/app"}}, GitAccess{.push_refs = {{"acme/app", {"refs/**"}}}}}) {
    rule.git = before;
    allow({rule});
    Wire sender = dial_tls("a.test", port);
    sender.send(request(kPushLine, kPushType + std::string(kChunkedField)) +
                chunk(push_of("refs/heads/main")));
    Wire receiver = origin.accept();
    receiver.read_through("PACK");
    rule.git = limited;
    allow({rule});
    record.await_event(Layer::http, Reason::policy_changed, ++cuts);
    EXPECT_NE(receiver.await_end(), Ending::clean);
  }
}

TEST_F(PushTest, ASignedRequestIsHeldWholeAndJudgedAllTheSame) {
  configuration.credentials["model"].value = Secret("AKIDEXAMPLE:secret-access-key-example");
  rule.inject = {
      {.credential = "model", .kind = Injection::Kind::sigv4, .region = "r", .service = "codecommit"}};
  allow({rule});
  const std::string body = push_of(kOwnRef) + pattern(200'000);
  const HttpMessage seen = relay(with_body(kPushLine, body, kPushType));
  EXPECT_TRUE(seen.body == body);
  EXPECT_THAT(seen.head, HasSubstr("AWS4-HMAC-SHA256"));
  refuse(push_of("refs/heads/main") + pattern(200'000), Reason::ref_not_allowed);
}

}  // namespace
}  // namespace postern::rig
