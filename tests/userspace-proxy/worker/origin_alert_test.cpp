// An origin that ends a connection with a TLS alert, as one that wants a client certificate does.
#include <openssl/ssl.h>

#include "tests/userspace-proxy/worker/http2_scene.hpp"

namespace postern::rig {
namespace {

using testing::HasSubstr;
using testing::Not;

// The parameters are the origin's version of TLS, and whether it speaks HTTP/2.
struct OriginAlertTest : testing::TestWithParam<std::tuple<int, bool>>, Http2Scene {
  OriginAlertTest() {
    SSL_CTX_set_max_proto_version(origin.context(), version);
    if (speaks_http2) offer_http2(origin);
  }

  const int version = std::get<0>(GetParam());
  const bool speaks_http2 = std::get<1>(GetParam());
};

INSTANTIATE_TEST_SUITE_P(Each, OriginAlertTest,
                         testing::Combine(testing::Values(TLS1_2_VERSION, TLS1_3_VERSION), testing::Bool()));

TEST_P(OriginAlertTest, ADemandForAClientCertificateIsNamedInTheErrorAndTheRecord) {
  SSL_CTX_set_verify(origin.context(), SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  Wire client = dial_tls("a.test", port);
  client.send(request_for("a.test", port));
  EXPECT_THROW(origin.accept(), Error);
  const auto names_it =
      AllOf(HasSubstr(version == TLS1_3_VERSION ? "TLS alert 116" : "TLS alert 40"),
            HasSubstr(version == TLS1_3_VERSION ? "certificate required" : "handshake failure"),
            HasSubstr("asked for a client certificate"));
  const HttpMessage reply = client.read_message();
  EXPECT_EQ(reply.status(), 502);
  EXPECT_THAT(reply.body, names_it);
  EXPECT_THAT(record.await_event(Layer::http, Reason::origin_handshake_failed).detail, names_it);

  SSL_CTX_set_verify(origin.context(), SSL_VERIFY_PEER, nullptr);
  client.send(request_for("a.test", port));
  if (speaks_http2) {
    Http2Peer server = accept_http2();
    server.await_head(1);
    answer(server, 1, "ok");
    EXPECT_EQ(client.read_message().body, "ok");
  } else {
    Wire server = origin.accept();
    server.read_head();
    server.send(reply_with("ok"));
    EXPECT_EQ(client.read_message().body, "ok");
  }
}

TEST_P(OriginAlertTest, AnyOtherAlertIsNamedToo) {
  const auto refuse = [](SSL*, int* alert, void*) {
    *alert = SSL_AD_UNRECOGNIZED_NAME;
    return SSL_CLIENT_HELLO_ERROR;
  };
  SSL_CTX_set_client_hello_cb(origin.context(), refuse, nullptr);
  Wire client = dial_tls("a.test", port);
  client.send(request_for("a.test", port));
  EXPECT_THROW(origin.accept(), Error);
  EXPECT_THAT(client.read_message().body,
              AllOf(HasSubstr("unrecognized name"), Not(HasSubstr("certificate"))));
}

}  // namespace
}  // namespace postern::rig
