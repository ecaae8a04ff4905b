// Java's trust store, read back by OpenSSL. tests/clients has Java read it.
#include "agent/manager/credentials/trust_store.hpp"

#include <gtest/gtest.h>
#include <openssl/pkcs12.h>

#include <array>
#include <memory>
#include <vector>

#include "agent/manager/credentials/authority.hpp"

namespace postern {
namespace {

using Names = std::vector<std::string>;

Names subjects_in(const std::string& store) {
  const auto* der = reinterpret_cast<const unsigned char*>(store.data());
  const std::unique_ptr<PKCS12, decltype(&::PKCS12_free)> parsed(
      ::d2i_PKCS12(nullptr, &der, static_cast<long>(store.size())), ::PKCS12_free);
  STACK_OF(X509)* certificates = nullptr;
  if (!parsed || ::PKCS12_parse(parsed.get(), nullptr, nullptr, nullptr, &certificates) != 1) {
    return {"unreadable"};
  }
  Names subjects;
  for (int i = 0; i < sk_X509_num(certificates); ++i) {
    std::array<char, 64> subject{};
    subjects.emplace_back(::X509_NAME_oneline(::X509_get_subject_name(sk_X509_value(certificates, i)),
                                              subject.data(), subject.size()));
  }
  sk_X509_pop_free(certificates, ::X509_free);
  return subjects;
}

TEST(TrustStore, HoldsEveryCertificateHoweverManyThereAre) {
  const std::string certificate = make_authority("a").certificate;
  std::string bundle;
  for (std::size_t count = 1; count <= 200; ++count) {
    bundle += certificate;
    if (count == 1 || count == 200) EXPECT_EQ(subjects_in(java_trust_store(bundle)), Names(count, "/CN=a"));
  }
}

TEST(TrustStore, LeavesOutCommentsKeysAndDamagedBlocks) {
  const Authority first = make_authority("a");
  const std::string bundle = "# a comment\n" + first.certificate + std::string(first.key.reveal()) +
                             "-----BEGIN CERTIFICATE-----\n!!!\n-----END CERTIFICATE-----\n" +
                             make_authority("b").certificate + "-----BEGIN CERTIFICATE-----\nMIIB";
  EXPECT_EQ(subjects_in(java_trust_store(bundle)), (Names{"/CN=a", "/CN=b"}));
}

TEST(TrustStore, FollowsAChangeInWhatIsShared) {
  const std::string own = make_authority("own").certificate;
  for (const std::string name : {"a", "b"}) {
    const std::string shared = make_authority(name).certificate;
    for (int again = 0; again < 2; ++again)
      EXPECT_EQ(subjects_in(java_trust_store(own, shared)), (Names{"/CN=own", "/CN=" + name}));
  }
  EXPECT_EQ(subjects_in(java_trust_store(own)), Names{"/CN=own"});
}

}  // namespace
}  // namespace postern
