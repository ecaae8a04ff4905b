// Manifests, and the files that a kubeconfig names, as other programs save them.
#include <gmock/gmock.h>

#include "sdk/backends/kubernetes/kubeconfig.hpp"
#include "sdk/driver/policies.hpp"
#include "sdk/manifest/documents.hpp"
#include "tests/support/scratch.hpp"

namespace postern::harness {
namespace {

TEST(SavedManifests, KeepEscapedTextAndRefuseAnotherEncoding) {
  const std::string yaml = R"({"a": "\ud83d\udd11\_"})";
  const std::string written = kubernetes::write_documents(kubernetes::read_documents("b: c\n---\n" + yaml));
  EXPECT_EQ(kubernetes::read_documents(written).at(1)["a"].Scalar(), "\U0001f511\u00a0");
  EXPECT_EQ(yaml_as_json(yaml, "template").at("a"), "\U0001f511\u00a0");
  EXPECT_THAT(kubernetes::error_of([] { kubernetes::read_documents("a: b\nc: \"caf\xe9\""); }),
              testing::HasSubstr("line 2: the text is not UTF-8"));
}

TEST(SavedKubeconfigs, FilesMayHaveAByteOrderMarkAndMayNotBeEmpty) {
  const kubernetes::Scratch folder;
  replace_file(folder.path / "config", R"(
current-context: x
contexts: [{name: x, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {server: "https://127.0.0.1", certificate-authority: ca}}]
users: [{name: u, user: {tokenFile: token}}])",
               0600);
  const auto read = [&](std::string_view authority, std::string_view token) {
    replace_file(folder.path / "ca", authority, 0600);
    replace_file(folder.path / "token", token, 0600);
    const ClusterAccess access = find_cluster({.kubeconfig = folder.path / "config"});
    EventLoop loop;
    return access.fixed.authorities + std::string(run_to_end(loop, access.log_in()).token.reveal());
  };
  EXPECT_EQ(read({"\xff\xfeP\0", 4}, "\xef\xbb\xbfT\r\n"), "PT");
  EXPECT_THAT(kubernetes::error_of([&] { read("", "T"); }), testing::HasSubstr("\"ca\" is empty"));
  EXPECT_THAT(kubernetes::error_of([&] { read("P", "\n"); }), testing::HasSubstr("token is empty"));
}

}  // namespace
}  // namespace postern::harness
