// SigV4 against AWS's published examples.
#include <gmock/gmock.h>

#include "common/sha256.hpp"
#include "userspace-proxy/sigv4/signature.hpp"

namespace postern::proxy {
namespace {

std::string sign(const char* service, std::string_view path, std::string_view query, Fields fields = {}) {
  const std::string hash = sha256_hex("");
  const std::string time = sigv4::timestamp(std::chrono::sys_days(2013y / 5 / 24));
  fields.insert(fields.end(),
                {{"X-Amz-Date", time}, {"x-amz-content-sha256", hash}, {"User-Agent", "unsigned"}});
  return sigv4::authorization(
      sigv4::Keys::parse("AKIAIOSFODNN7EXAMPLE:wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY").value(),
      {"us-east-1", service}, time, {"GET", "examplebucket.s3.amazonaws.com", path, query, fields, hash});
}

TEST(Sigv4, GivesTheSignaturesOfS3sDocumentation) {
  EXPECT_EQ(sign("s3", "/", "?lifecycle"),
            "AWS4-HMAC-SHA256 Credential=AKIAIOSFODNN7EXAMPLE/20130524/us-east-1/s3/aws4_request, "
            "SignedHeaders=host;x-amz-content-sha256;x-amz-date, "
            "Signature=fea454ca298b7da1c68078a5d1bdbfbbe0d65c699e0f91ac7a200a0136783543");
  EXPECT_THAT(sign("s3", "/", "?prefix=J&max-keys=2"),
              testing::EndsWith("34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7"));
}

TEST(Sigv4, SignsWhatAnOriginReadsAlikeAlike) {
  EXPECT_EQ(sign("s3", "/a%2b$", "?k=a+%7e"), sign("s3", "/a%2B%24", "?k=a%20~"));
  EXPECT_EQ(sign("s3", "/", "", {{"X-Amz-A", "1  2"}, {"x-amz-a", "3"}}),
            sign("s3", "/", "", {{"x-amz-a", "1 2,3"}}));
  EXPECT_EQ(sign("sts", "/a//./b/../c/", ""), sign("sts", "/a/c/", ""));
  EXPECT_NE(sign("s3", "/a//c", ""), sign("s3", "/a/c", ""));
  EXPECT_NE(sign("s3", "/a//", ""), sign("s3", "/a/", ""));
}

TEST(Sigv4, TakesOnlyAPairOfKeys) {
  EXPECT_EQ(sigv4::Keys::parse("id:secret:to:ken").value().session_token.reveal(), "to:ken");
  for (const char* value : {"", "id", "id:", ":secret", "i d:secret", "id:secret:a\nb"})
    EXPECT_FALSE(sigv4::Keys::parse(value)) << value;
}

}  // namespace
}  // namespace postern::proxy
