// What `postern run` takes as people write it, and what keeps the command from starting.
#include <sys/stat.h>

#include <algorithm>

#include "tests/run/e2e/run.hpp"
#include "tests/support/foreign_program.hpp"

namespace postern::test {
namespace {

const Words kStart{"echo", "started"};

void expect_refusal(const Command& command, const std::string& cause) {
  const Result result = execute(command);
  EXPECT_EQ(result.status, 125) << result;
  EXPECT_EQ(result.out, "");
  EXPECT_THAT(result.err,
              AllOf(testing::StartsWith("postern: "), HasSubstr(cause), Not(HasSubstr("sk-real"))));
  EXPECT_EQ(std::ranges::count(result.err, '\n'), 1) << result;
  EXPECT_FALSE(fs::exists("/run/postern-runs"));
}

Call with_secret_file(std::string_view content) {
  return {.secrets = {"--secret", "key=file:" + bed().write(content).native()}};
}

TEST(Refusal, TheControlStarts) {
  const Result result = execute(Call().of(kStart));
  EXPECT_EQ(result.out, "started\n");
  EXPECT_EQ(result.err, "");
}

TEST(Refusal, OfAMissingOrBadSecret) {
  expect_refusal(Call{.secrets = {}}.of(kStart), "pass --secret key=env:VAR");
  expect_refusal(Call{.environment = {}}.of(kStart), "KEY is not set");
  expect_refusal(Call{.environment = {"SUDO_UID=1000"}}.of(kStart), "sudo --preserve-env=KEY");
  expect_refusal(Call{.secrets = {"--secret", "key=file:/absent"}}.of(kStart), "/absent: No such file");
  expect_refusal(Call{.secrets = {"--secret", "key=file:/dev/zero"}}.of(kStart), "larger than the limit");
  expect_refusal(Call{.secrets = {"--secret", "key=sk-real-value"}}.of(kStart), "never the value itself");
  expect_refusal(with_secret_file("sk-real\nsk-real\n").of(kStart), "the secret \"key\" has a line break");
  expect_refusal(Call{.secrets = {"--secret", "key=file:sk-real-0123456789"}}.of(kStart),
                 "if that is the value");
  expect_refusal(with_secret_file("sk-real\xc2\xa0\n").of(kStart), "no-break space");
  expect_refusal(with_secret_file("\n").of(kStart), "is empty");
  expect_refusal(Call{.flags = {"--env", "KEY"}}.of(kStart), "would show the sandbox the secret");
}

TEST(Refusal, OfABadPolicy) {
  expect_refusal(Call{.policy = web_policy("{hosts: [\"https://a.test/v1\"]}")}.of(kStart), "URL");
  expect_refusal(Call{.policy = web_policy("{host: [a.test]}")}.of(kStart), "policy.yaml:4:");
  expect_refusal(Call{.policy = web_policy("{hosts: [a.test], hosts: [b.test]}")}.of(kStart), "hosts");
  expect_refusal(Call{.flags = {"--set", "absent=1"}}.of(kStart), "absent");
}

TEST(Refusal, OfBadFlags) {
  expect_refusal(Call{.flags = {"--polcy", "x"}}.of(kStart), "--polcy");
  expect_refusal(Call{.flags = {"--ro", "/usr", "/etc"}}.of(kStart), "\"/etc\" is not expected");
  expect_refusal(Call{.flags = {"--ro", "/absent"}}.of(kStart), "--ro /absent");
  expect_refusal(Call{.flags = {"--rw", Cgroup::own().path()}}.of(kStart), "way out");
  expect_refusal(Call{.flags = {"--workspace", "/"}}.of(kStart), "way out");
  expect_refusal(Call{.flags = {"--resolver", "dns.test"}}.of(kStart), "give an IP address");
  expect_refusal(Call{.flags = {"--upstream-ca", "/etc/passwd"}}.of(kStart), "no certificate");
  expect_refusal(Call{.flags = {"--limit", "conections=1"}}.of(kStart), "connections");
  expect_refusal(Call{.flags = {"--env", "ABSENT"}}.of(kStart), "ABSENT is not set");
  expect_refusal(Call{.audit = "/absent/audit"}.of(kStart), "audit log");
  expect_refusal(Call().of({}), "name the command");
}

TEST(Refusal, OfAnAuditLogThatASandboxLinkedElsewhere) {
  const fs::path victim = bed().write("untouched");
  const Call planter;
  planter.script("ln -s " + victim.native() + " planted.jsonl");
  expect_refusal(Call{.audit = bed().workspace / "planted.jsonl"}.of(kStart), "link that root does not own");
  EXPECT_EQ(read_file(victim), "untouched");
}

TEST(Refusal, OfAFailedAttach) {
  const Cgroup taken = bed().make_cgroup();
  attach_foreign_program(taken, 1, false);
  Command command = Call().of(kStart);
  command.cgroup = &taken;
  expect_refusal(command, "without the multi flag");
  EXPECT_THAT(list_directory(taken.path()), Not(testing::Contains(HasSubstr("postern"))));

  const Result doctor = execute({{bed().postern, "doctor"}, {}, &taken});
  EXPECT_EQ(doctor.status, 1);
  EXPECT_THAT(doctor.out, HasSubstr("bpftool cgroup tree"));
  EXPECT_EQ(execute({{bed().postern, "doctor"}}).status, 0);
}

TEST(Refusal, OfAMissingWorkerOrOfAnOrdinaryUser) {
  Command command = Call().of(kStart);
  fs::copy(bed().postern, command.words[0] = bed().make_folder() / "postern");
  expect_refusal(command, "postern-proxy");
  command.words = as_nobody() + command.words;
  expect_refusal(command, "use sudo");
}

TEST(SavedFiles, ASecretReadsTheSameHoweverItWasSaved) {
  using namespace std::string_literals;
  // These files stay, and another test searches the machine for kKey.
  const std::string key = "sk-saved-0123456789";
  int number = 0;
  std::string utf16 = "\xff\xfe";
  for (const char letter : key + "\r\n"s) utf16 += {letter, '\0'};
  for (const std::string& saved :
       {key + "\n"s, key + "\r\n"s, "\xef\xbb\xbf"s + key + "\r\n\r\n", " "s + key + " \n", utf16}) {
    const std::string path = fmt::format("/saved{}", ++number);
    with_secret_file(saved).script("curl -sS https://api.test" + path);
    EXPECT_THAT(origins().requests(path), testing::ElementsAre(HasSubstr("\r\nx-api-key: "s + key + "\r\n")))
        << number;
  }
}

TEST(SavedFiles, APolicyFromWindowsWorks) {
  const Call call{.policy =
                      "\xef\xbb\xbf---\r\napiVersion: postern.dev/v1alpha1\r\nkind: "
                      "EgressPolicy\r\nmetadata:\r\n  name: saved\r\n"
                      "spec:\r\n  egress:\r\n  - hosts:\r\n    - PASS.Test.\r\n    ports: [\"443\"]\r\n",
                  .secrets = {}};
  EXPECT_EQ(call.script("curl -sS https://pass.test/").out, "got 0\n");
}

}  // namespace
}  // namespace postern::test
