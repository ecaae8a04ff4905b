// Inspected TLS: certificates on both sides, verdicts on requests, and injection.
#include <gmock/gmock.h>
#include <openssl/ssl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <cstring>

#include "tests/userspace-proxy/rig/bench.hpp"

namespace postern::rig {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;
using testing::ThrowsMessage;

struct InspectTest : testing::Test, Bench {
  // What the origin sees of a request on a new connection.
  std::string relay(Wire& client, const std::string& request) {
    client.send(request);
    Wire server = origin.accept();
    std::string head = server.read_head();
    server.send("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok");
    EXPECT_EQ(client.read_message().body, "ok");
    return head;
  }

  std::string request(std::string_view line = "GET /", std::string_view fields = {}) const {
    return request_for("a.test", port, line, fields);
  }

  Origin origin{make_server(origin_authority, "a.test")};
  const std::uint16_t port = origin.port();
};

TEST_F(InspectTest, CurlUsesACredentialThatItDoesNotHave) {
  allow({injecting("a.test", port)});
  steer_all_to({resolve("a.test"), port});
  const Descriptor bundle(::memfd_create("bundle", 0));
  const Descriptor output(::memfd_create("output", 0));
  ASSERT_GT(::write(bundle.get(), sandbox_authority.certificate.data(), sandbox_authority.certificate.size()),
            0);
  std::vector<std::string> words{"curl",
                                 "-qsS",
                                 "--noproxy",
                                 "*",
                                 "-H",
                                 "X-Api-Key: placeholder",
                                 "-d",
                                 "question",
                                 "--cacert",
                                 fmt::format("/proc/self/fd/{}", bundle.get()),
                                 "-o",
                                 fmt::format("/proc/self/fd/{}", output.get()),
                                 "--connect-to",
                                 "::" + tcp_listener().text(),
                                 fmt::format("https://a.test:{}/v1/messages?note=in-query", port)};
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  pid_t curl = 0;
  ASSERT_EQ(::posix_spawnp(&curl, "curl", nullptr, nullptr, arguments.data(), environ), 0);

  Wire server = origin.accept();
  const HttpMessage seen = server.read_message();
  EXPECT_THAT(seen.head, StartsWith("POST /v1/messages?note=in-query HTTP/1.1\r\n"));
  EXPECT_THAT(seen.head, HasSubstr("\r\nx-api-key: sk-real-secret\r\n"));
  EXPECT_THAT(seen.head, Not(HasSubstr("placeholder")));
  EXPECT_EQ(seen.body, "question");
  server.send(reply_with("answer"));
  int status = -1;
  ::waitpid(curl, &status, 0);
  EXPECT_EQ(status, 0);
  std::string answer(6, '\0');
  EXPECT_EQ(::pread(output.get(), answer.data(), answer.size(), 0), 6);
  EXPECT_EQ(answer, "answer");

  const FlowEvent event = record.await_event(Layer::http, Reason::allowed);
  EXPECT_EQ(event.method, "POST");
  EXPECT_EQ(event.path, "/v1/messages");
  EXPECT_EQ(event.status, 200);
  EXPECT_EQ(event.credentials, "model");
  EXPECT_EQ(event.bytes_out,
            seen.head.size() - std::strlen("x-api-key: sk-real-secret\r\nContent-Length: 8\r\n") + 8);
  EXPECT_EQ(event.bytes_in, 6);
  EXPECT_FALSE(record.mentions(kSecret) || record.mentions("in-query"));
}

TEST_F(InspectTest, InjectsWithAPrefixAndAsBasic) {
  EgressRule rule = rule_for("a.test", port);
  rule.inject = {{.credential = "model", .name = "x-edge", .prefix = "Bearer "},
                 {.credential = "model", .kind = Injection::Kind::basic, .name = "user"}};
  allow({rule});
  Wire client = dial_tls("a.test", port);
  EXPECT_EQ(
      relay(client,
            request("GET /", "Authorization: own\r\nX_Edge: own\r\nConnection: x-edge, authorization\r\n")),
      request("GET /",
              "x-edge: Bearer sk-real-secret\r\nauthorization: Basic dXNlcjpzay1yZWFsLXNlY3JldA==\r\n"));
}

TEST_F(InspectTest, JudgesEveryRequestOfAConnection) {
  EgressRule with_key = injecting("a.test", port);
  with_key.http = {{.methods = {"GET"}, .paths = {"/ok/**"}}};
  EgressRule without_key = rule_for("a.test", port);
  without_key.http = {{.paths = {"/public"}}};
  allow({with_key, without_key, injecting("b.test", port)});
  Wire client = dial_tls("a.test", port);
  EXPECT_THAT(relay(client, request("GET /ok/@scope%2fpkg")),
              StartsWith("GET /ok/@scope%2fpkg HTTP/1.1\r\n"));

  const std::string elsewhere = fmt::format("GET https://b.test:{}/ok/x", port);
  for (const auto& [refused, reason] : {std::pair{request("GET /admin"), Reason::request_not_allowed},
                                        {request("DELETE /ok/x"), Reason::request_not_allowed},
                                        {request("GET /ok/..%2fadmin"), Reason::ambiguous_path},
                                        {request_for("b.test", port, "GET /ok/x"), Reason::host_mismatch},
                                        {request_for("a.test", 443, "GET /ok/x"), Reason::host_mismatch},
                                        {request(elsewhere), Reason::host_mismatch},
                                        {request("TRACE /public"), Reason::unsupported_request},
                                        {request("CONNECT b.test:443"), Reason::unsupported_request}}) {
    const std::size_t earlier = record.events(Layer::http, reason).size();
    client.send(refused);
    const HttpMessage reply = client.read_message();
    EXPECT_EQ(reply.status(), 403) << refused;
    EXPECT_THAT(reply.body, StartsWith(fmt::format(R"({{"reason":"{}","hint":")", reason_name(reason))))
        << refused;
    EXPECT_EQ(record.await_event(Layer::http, reason, earlier + 1).verdict, Verdict::deny);
    EXPECT_FALSE(origin.was_dialled());
  }
  EXPECT_THAT(relay(client, request("GET /public")), Not(HasSubstr(kSecret)));
  EXPECT_THAT(relay(client, request(fmt::format("GET https://A.TEST.:{}/ok/x", port))), HasSubstr(kSecret));
}

TEST_F(InspectTest, AnOriginWithABadCertificateGetsNoRequest) {
  for (const auto& [identity, cause] :
       {std::pair{make_server(origin_authority, "b.test"), "hostname mismatch"},
        {make_server(origin_authority, "a.test", -1), "certificate has expired"},
        {make_server(make_authority("stranger"), "a.test"), "unable to get local issuer certificate"},
        {make_server(sandbox_authority, "a.test"), "unable to get local issuer certificate"}}) {
    Origin impostor(identity);
    allow({injecting("a.test", impostor.port())});
    Wire client = dial_tls("a.test", impostor.port());
    client.send(request_for("a.test", impostor.port()));
    EXPECT_THROW(impostor.accept(), Error);
    const HttpMessage reply = client.read_message();
    EXPECT_EQ(reply.status(), 502);
    EXPECT_THAT(reply.body, HasSubstr("origin-certificate"));
    EXPECT_THAT(reply.body, HasSubstr(cause));
  }
  EXPECT_EQ(record.await_event(Layer::http, Reason::origin_certificate, 4).credentials, "");
}

TEST_F(InspectTest, FindsAPublicRootAmongOthersOfItsNameThroughAnIntermediate) {
  const Identity root = make_authority("origins");
  const Identity intermediate = make_authority("intermediate", &root);
  Identity identity = make_server(intermediate, "a.test");
  identity.certificate += intermediate.certificate;
  origin = Origin(identity);
  roots = PublicRoots(make_authority("origins").certificate + "# a comment\n" + root.certificate);
  allow({injecting("a.test", origin.port())});
  Wire client = dial_tls("a.test", origin.port());
  EXPECT_THAT(relay(client, request_for("a.test", origin.port())), HasSubstr(kSecret));
}

TEST_F(InspectTest, AnOriginThatSpeaksNoTlsGetsNoRequest) {
  Origin plain;
  allow({injecting("a.test", plain.port())});
  Wire client = dial_tls("a.test", plain.port());
  client.send(request_for("a.test", plain.port()));
  Wire server = plain.accept();
  server.send(reply_with("in the clear"));
  EXPECT_THAT(client.read_message().body, HasSubstr("origin-handshake-failed"));
  server.await_end();
  EXPECT_THAT(server.rest(), Not(HasSubstr(kSecret)));
}

TEST_F(InspectTest, SendsNothingWithAMissingOrExpiredCredential) {
  configuration.credentials["model"].expiry = std::chrono::system_clock::now() - std::chrono::seconds(1);
  allow({injecting("a.test", port)});
  Wire client = dial_tls("a.test", port);
  for (const char* cause : {"model has expired", "model is missing"}) {
    client.send(request());
    const HttpMessage reply = client.read_message();
    EXPECT_EQ(reply.status(), 503);
    EXPECT_THAT(reply.body, HasSubstr(cause));
    EXPECT_FALSE(origin.was_dialled());
    configuration.credentials.clear();
    configure();
  }
  configuration.credentials["model"] = {Secret(kSecret),
                                        std::chrono::system_clock::now() + std::chrono::hours(1)};
  configure();
  EXPECT_THAT(relay(client, request()), HasSubstr(kSecret));
}

TEST_F(InspectTest, RecordsAClientThatDoesNotTrustTheSandboxsAuthority) {
  allow({injecting("a.test", port)});
  EXPECT_THROW(dial("a.test", port).connect_tls("a.test", origin_authority.certificate), Error);
  EXPECT_THAT(record.await_event(Layer::tls, Reason::client_handshake_failed).detail,
              HasSubstr("unknown ca"));
}

TEST_F(InspectTest, AgreesOnHttp2OrHttp11AndOnNothingElse) {
  allow({injecting("a.test", port)});
  Wire client = dial("a.test", port);
  client.connect_tls("a.test", sandbox_authority.certificate, "\x08http/1.1\x02h2");
  const unsigned char* protocol = nullptr;
  unsigned size = 0;
  SSL_get0_alpn_selected(client.tls(), &protocol, &size);
  EXPECT_EQ(std::string(protocol, protocol + size), "h2");
  EXPECT_THAT([&] { dial("a.test", port).connect_tls("a.test", sandbox_authority.certificate, "\x02h3"); },
              ThrowsMessage<Error>(HasSubstr("no application protocol")));
}

TEST_F(InspectTest, ResumesSessionsOnBothSides) {
  allow({injecting("a.test", port)});
  Wire first = dial_tls("a.test", port);
  relay(first, request());

  Wire second = dial("a.test", port);
  second.connect_tls("a.test", sandbox_authority.certificate, {}, SSL_get_session(first.tls()));
  EXPECT_TRUE(SSL_session_reused(second.tls()));
  second.send(request());
  Wire server = origin.accept();
  EXPECT_TRUE(SSL_session_reused(server.tls()));
  EXPECT_THAT(server.read_head(), HasSubstr(kSecret));
}

// Under Nagle's algorithm a client keeps the rest back until it hears something.
TEST_F(InspectTest, ASessionTicketDoesNotWaitForTheRestOfARequest) {
  allow({injecting("a.test", port)});
  const std::string head = request("POST /", "Content-Length: 4\r\n");
  for (const std::size_t sent : {std::size_t{0}, std::size_t{10}, head.size()}) {
    Wire client = dial_tls("a.test", port);
    client.send(head.substr(0, sent));
    await_readable(client.fd());
    client.send(head.substr(sent) + "body");
    Wire server = origin.accept();
    EXPECT_EQ(server.read_message().body, "body");
    server.send("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok");
    EXPECT_EQ(client.read_message().body, "ok");
    EXPECT_TRUE(SSL_SESSION_is_resumable(SSL_get_session(client.tls())));
  }
}

TEST_F(InspectTest, ResumesASessionWhoseConnectionWasCutAndNoneThatIsTooOld) {
  allow({injecting("a.test", port)});
  Wire first = dial_tls("a.test", port);
  relay(first, request());
  const proxy::Owned<SSL_SESSION> session(SSL_SESSION_dup(SSL_get_session(first.tls())));
  ::shutdown(first.fd(), SHUT_WR);
  first.await_end();
  const auto resumes = [&] {
    const proxy::Owned<SSL_SESSION> copy(SSL_SESSION_dup(session.get()));
    Wire next = dial("a.test", port);
    next.connect_tls("a.test", sandbox_authority.certificate, {}, copy.get());
    return SSL_session_reused(next.tls()) == 1;
  };
  EXPECT_TRUE(resumes());
  for (int count = 0; count < 300; ++count) {
    Wire other = dial_tls("a.test", port);
    other.send("TRACE / HTTP/1.1\r\nHost: a.test\r\n\r\n");
    other.read_head();
  }
  EXPECT_FALSE(resumes());
}

TEST_F(InspectTest, ServesALongName) {
  const std::string label(63, 'x');
  const std::string host = fmt::format("{0}.{0}.{0}.long.test", label);
  allow({injecting("**.long.test", port)});
  Wire client = dial_tls(host, port);
  client.send(request_for(host, port, "TRACE /"));
  EXPECT_EQ(client.read_message().status(), 403);
}

}  // namespace
}  // namespace postern::rig
