// The worker's certificates, as a client built on rustls judges them.
#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/wait.h>

#include "tests/userspace-proxy/worker/http2_scene.hpp"

namespace postern::rig {
namespace {

struct RustlsTest : testing::Test, Bench {};

// The client is xh. The answer is the worker's own refusal, so no origin is needed.
TEST_F(RustlsTest, AcceptsALeaf) {
  Origin origin;
  const std::uint16_t port = origin.port();
  EgressRule rule = rule_for("a.test", port);
  rule.http = {{.paths = {"/allowed"}}};
  allow({rule});
  steer_all_to({resolve("a.test"), port});
  const auto fetch_trusting = [&](const Identity& authority) {
    std::vector<std::string> words{"bash",
                                   "-c",
                                   R"(bin=$("$0" xh=0.25.3) || exit
        env -i "$bin/xh" --ignore-stdin -qq --check-status --verify <(echo "$1") --resolve a.test:127.0.0.1 "$2" "$3" 2>/dev/null)",
                                   std::string(POSTERN_SOURCE_DIR) + "/scripts/conda-tool",
                                   authority.certificate,
                                   fmt::format("https://a.test:{}/", tcp_listener().port),
                                   fmt::format("Host:a.test:{}", port)};
    std::vector<char*> arguments(words.size() + 1);
    std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
    pid_t child = 0;
    int status = -1;
    if (::posix_spawnp(&child, "bash", nullptr, nullptr, arguments.data(), environ) == 0)
      ::waitpid(child, &status, 0);
    return WEXITSTATUS(status);
  };
  constexpr int kNoInstaller = 77;
  constexpr int kClientError = 4;
  const int status = fetch_trusting(sandbox_authority);
  if (status == kNoInstaller) GTEST_SKIP() << "micromamba is needed to fetch xh";
  EXPECT_EQ(status, kClientError);
  EXPECT_EQ(fetch_trusting(origin_authority), 1);
  record.await_event(Layer::tls, Reason::client_handshake_failed);
}

}  // namespace
}  // namespace postern::rig
