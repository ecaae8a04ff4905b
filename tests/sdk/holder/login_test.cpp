// A kubeconfig's exec plugin.
#include <gmock/gmock.h>

#include "sdk/backends/kubernetes/kubeconfig.hpp"

namespace postern::harness {
namespace {

TEST(ExecPlugins, GetTheirVariablesButNotOnTheCommandLine) {
  // Its token is the variable's value, and whether its own command line shows that.
  constexpr const char* kPlugin = R"sh(
    if grep -qa "$PLUGIN_KEY" /proc/$$/cmdline; then seen=shown; else seen=hidden; fi
    printf '{"status":{"token":"%s-%s"}}' "$PLUGIN_KEY" $seen)sh";
  const auto token_with = [&](const char* argument) {
    const ClusterAccess access{.plugin = CredentialPlugin{.command = {"sh", "-c", kPlugin, argument},
                                                          .variables = {"PLUGIN_KEY=hunter2"}}};
    EventLoop loop;
    return std::string(run_to_end(loop, access.log_in()).token.reveal());
  };
  EXPECT_EQ(token_with("plain"), "hunter2-hidden");
  EXPECT_EQ(token_with("hunter2"), "hunter2-shown");
  EXPECT_EQ(std::getenv("PLUGIN_KEY"), nullptr);
}

}  // namespace
}  // namespace postern::harness
