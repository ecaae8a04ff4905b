// The leaves that the worker issues, and the roots that it trusts.
#include "userspace-proxy/tls/authority.hpp"

#include <gtest/gtest.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <fstream>
#include <sstream>

#include "common/error.hpp"
#include "common/tls/public_roots.hpp"
#include "tests/userspace-proxy/rig/certificates.hpp"

namespace postern::proxy {
namespace {

using Store = std::unique_ptr<X509_STORE, decltype(&X509_STORE_free)>;

Owned<X509> next_certificate(const Owned<BIO>& pem) {
  return Owned<X509>(PEM_read_bio_X509(pem.get(), nullptr, nullptr, nullptr));
}

struct AuthorityTest : testing::Test {
  std::string verdict_on(X509* leaf, const std::string& host, Authority::Clock::time_point time) const {
    const Store store(X509_STORE_new(), X509_STORE_free);
    X509_STORE_add_cert(store.get(), next_certificate(read_from(identity.certificate)).get());
    const std::unique_ptr<X509_STORE_CTX, decltype(&X509_STORE_CTX_free)> chain(X509_STORE_CTX_new(),
                                                                                X509_STORE_CTX_free);
    X509_STORE_CTX_init(chain.get(), store.get(), leaf, nullptr);
    X509_VERIFY_PARAM* checks = X509_STORE_CTX_get0_param(chain.get());
    X509_VERIFY_PARAM_set_flags(checks, X509_V_FLAG_X509_STRICT);
    X509_VERIFY_PARAM_set_purpose(checks, X509_PURPOSE_SSL_SERVER);
    X509_VERIFY_PARAM_set_hostflags(checks, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
    X509_VERIFY_PARAM_set1_host(checks, host.c_str(), host.size());
    X509_VERIFY_PARAM_set_time(checks, Authority::Clock::to_time_t(time));
    X509_verify_cert(chain.get());
    return X509_verify_cert_error_string(X509_STORE_CTX_get_error(chain.get()));
  }

  const rig::Identity identity = rig::make_authority("sandbox");
  Authority authority{identity.certificate, Secret(identity.key)};
  const Authority::Clock::time_point now = Authority::Clock::now();
};

TEST_F(AuthorityTest, LeavesSatisfyAStrictVerifierForTheirNameAlone) {
  for (const std::string& host :
       {std::string("a.test"), fmt::format("{0}.{0}.{0}.long.test", std::string(63, 'x'))}) {
    X509* leaf = authority.leaf_for(host, now);
    EXPECT_EQ(verdict_on(leaf, host, now), "ok");
    EXPECT_EQ(verdict_on(leaf, "b.test", now), "hostname mismatch");
    EXPECT_EQ(X509_check_ca(leaf), 0);
    EXPECT_EQ(X509_get_key_usage(leaf), KU_DIGITAL_SIGNATURE);
    EXPECT_NE(X509_get0_subject_key_id(leaf), nullptr);
    EXPECT_NE(X509_get0_authority_key_id(leaf), nullptr);
    EXPECT_EQ(ASN1_STRING_type(X509_get0_serialNumber(leaf)), V_ASN1_INTEGER);
  }
}

TEST_F(AuthorityTest, ALeafAlwaysHasTimeToRunWhicheverWayTheClockMoves) {
  for (const int day : {0, 1, 5, 6, 7, 13, 100, -10}) {
    const auto time = now + std::chrono::days(day);
    X509* leaf = authority.leaf_for("a.test", time);
    EXPECT_EQ(verdict_on(leaf, "a.test", time), "ok") << day;
    EXPECT_EQ(verdict_on(leaf, "a.test", time + std::chrono::hours(23)), "ok") << day;
  }
}

TEST_F(AuthorityTest, KeepsTheLeavesInUseAndNoEndlessNumber) {
  const Owned<X509> busy(X509_dup(authority.leaf_for("busy.test", now)));
  const Owned<X509> forgotten(X509_dup(authority.leaf_for("forgotten.test", now)));
  for (int i = 0; i < 300; ++i) {
    authority.leaf_for(fmt::format("n{}.test", i), now);
    ASSERT_EQ(X509_cmp(authority.leaf_for("busy.test", now), busy.get()), 0);
  }
  EXPECT_NE(X509_cmp(authority.leaf_for("forgotten.test", now), forgotten.get()), 0);
}

TEST_F(AuthorityTest, RefusesWhatIsNotACaWithItsKey) {
  const rig::Identity server = rig::make_server(identity, "a.test");
  EXPECT_THROW(Authority("", Secret(identity.key)), Error);
  EXPECT_THROW(Authority(identity.certificate, Secret()), Error);
  EXPECT_THROW(Authority(identity.certificate, Secret(server.key)), Error);
  EXPECT_THROW(Authority(server.certificate, Secret(server.key)), Error);
}

TEST(PublicRoots, FindsEveryRootOfTheSystemByItsSubject) {
  std::ostringstream bundle;
  bundle << std::ifstream("/etc/ssl/certs/ca-certificates.crt").rdbuf();
  if (bundle.view().empty()) GTEST_SKIP() << "this machine keeps its roots elsewhere";
  const PublicRoots roots = PublicRoots::of_system();
  const Store store(X509_STORE_new(), X509_STORE_free);
  std::unordered_set<unsigned long> added;
  const Owned<BIO> pem = read_from(bundle.view());
  std::size_t count = 0;
  for (; const Owned<X509> root = next_certificate(pem); ++count) {
    roots.add_to(store.get(), X509_get_subject_name(root.get()), added);
    const auto* held = X509_STORE_get0_objects(store.get());
    bool found = false;
    for (int i = 0; i < sk_X509_OBJECT_num(held); ++i) {
      found = found || X509_cmp(X509_OBJECT_get0_X509(sk_X509_OBJECT_value(held, i)), root.get()) == 0;
    }
    EXPECT_TRUE(found) << count;
  }
  take_openssl_error();
  EXPECT_EQ(roots.size(), count);
}

TEST(PublicRoots, SkipsWhatIsNotACertificate) {
  const rig::Identity root = rig::make_authority("root");
  const std::string broken = "-----BEGIN CERTIFICATE-----\n!!\n-----END CERTIFICATE-----\n";
  const std::string short_one = "-----BEGIN CERTIFICATE-----\nMAA=\n-----END CERTIFICATE-----\n";
  EXPECT_EQ(PublicRoots(broken + root.key + short_one + root.certificate + "trailing text").size(), 1);
  EXPECT_EQ(PublicRoots("").size(), 0);
}

}  // namespace
}  // namespace postern::proxy
