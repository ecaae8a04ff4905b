// The CA that `postern run` makes, as seen from inside its sandbox and from another.
#include "tests/run/e2e/run.hpp"

namespace postern::test {
namespace {

// Leaves the sandbox's bundle and the leaf of an inspected host in the workspace, under `name`.
std::string keep_certificates(const std::string& name) {
  return fmt::format(R"(cp "$SSL_CERT_FILE" {0}.bundle &&
      openssl s_client -connect api.test:443 </dev/null 2>/dev/null | openssl x509 >{0}.leaf)",
                     name);
}

int verify(const std::string& leaf_of, const std::string& bundle_of) {
  return execute({{"openssl", "verify", "-x509_strict", "-purpose", "sslserver", "-verify_hostname",
                   "api.test", "-trusted", bundle_of + ".bundle", leaf_of + ".leaf"}})
      .status;
}

TEST(Authority, IsGoodForItsOwnSandboxAlone) {
  for (const char* name : {"first", "second"}) ASSERT_EQ(Call().script(keep_certificates(name)).status, 0);
  EXPECT_EQ(verify("first", "first"), 0);
  EXPECT_EQ(verify("second", "second"), 0);
  EXPECT_NE(verify("first", "second"), 0);
  EXPECT_NE(verify("second", "first"), 0);
  const std::string fetch = "curl -sS -o /dev/null https://api.test/authority";
  EXPECT_EQ(Call().script(fetch).status, 0);
  constexpr int kUntrusted = 60;
  EXPECT_EQ(Call().script(fetch + " --cacert first.bundle").status, kUntrusted);
}

TEST(Authority, SatisfiesPythonsStrictChecks) {
  const Result result = execute(Call().of({"/usr/bin/python3", "-c", R"(
import ssl, urllib.request
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT
print(urllib.request.urlopen("https://api.test/strict", context=context).status))"}));
  EXPECT_EQ(result.out, "200\n") << result;
}

TEST(Authority, LeavesItsKeyOutOfAllThatASandboxIsGiven) {
  const Agent agent;
  const Enrolled sandbox = agent.add_web(kKey);
  const auto keys_in = [](const fs::path& folder) {
    return execute({{"grep", "-rl", "PRIVATE KEY", folder}}).out;
  };
  EXPECT_THAT(keys_in(agent.files_of(sandbox)), Not(IsEmpty()));
  EXPECT_THAT(keys_in(sandbox.status.trust_directory), IsEmpty());
  EXPECT_EQ(execute({as_nobody() + Words{"grep", "-rl", "PRIVATE KEY", agent.state}}).out, "");

  // Under run, it looks at its trust files, its environment, its descriptors and every process that it sees.
  const Result inside = Call().script(R"sh(
      grep -rsl -e "BEGIN CERTIFICAT[E]" "$(dirname "$SSL_CERT_FILE")" | grep -q . && echo searched
      grep -rsl -e "PRIVATE KE[Y]" "$(dirname "$SSL_CERT_FILE")" /run /tmp "$HOME" /proc/[0-9]*/environ /proc/[0-9]*/cmdline
      for fd in /proc/[0-9]*/fd/*; do [ -f "$fd" ] && grep -sl -e "PRIVATE KE[Y]" "$fd"; done)sh");
  EXPECT_EQ(inside.out, "searched\n") << inside;
}

}  // namespace
}  // namespace postern::test
