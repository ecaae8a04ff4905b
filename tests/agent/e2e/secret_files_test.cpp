// The agent cannot hide a secret's file from a workload, so the file's own permissions must.
#include <gmock/gmock.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "common/privileges/privileges.hpp"
#include "tests/support/agent.hpp"

namespace postern::test {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;

constexpr uid_t kNobodysUid = 65534;
constexpr const char* kFiled = "sk-from-a-file-0123456789";

struct SecretFiles : testing::Test {
  SecretFiles() { ::chmod(file.c_str(), 0600); }

  Result add(const Words& more = {}) {
    const Result result = agent.cli(Words{"sandbox", "add", "--cgroup", sandbox.cgroup.name(), "--name",
                                          "job", "--policy", bed().write(web_policy()), "--secret",
                                          "key=file:" + file.native(), "--accept-risk", "socket-families"} +
                                    more);
    if (result.status == 0) sandbox.status = agent.show("job");
    return result;
  }
  // It says whether it can read the file.
  std::unique_ptr<Process> start_workload(const std::string& outcome, const Words& first = {}) const {
    const std::string script = "cat " + file.native() + " || echo unreadable; exec sleep 600";
    auto process = std::make_unique<Process>(
        Command{.words = first + as_nobody() + Words{"sh", "-c", script}, .cgroup = &sandbox.cgroup});
    process->await_output(outcome);
    return process;
  }

  Agent agent;
  Enrolled sandbox{bed().make_cgroup()};
  const fs::path file = bed().write(kFiled);
};

TEST_F(SecretFiles, OneThatOthersCanReadOrChangeIsRefused) {
  for (const mode_t mode : {0644U, 0640U, 0604U, 0620U}) {
    ::chmod(file.c_str(), mode);
    EXPECT_THAT(add().err, AllOf(HasSubstr(file.native()), HasSubstr("chmod 600"))) << mode;
  }
  const SandboxSettings by_api{
      .policy = web_policy(), .secrets = {{"key", Secret(kFiled)}}, .secret_files = {{"key", {file}}}};
  EXPECT_THAT(refusal_of([&] { agent.add(sandbox.cgroup, by_api); }), HasSubstr("chmod 600"));
  EXPECT_THAT(agent.status().sandboxes, IsEmpty());

  ::chmod(file.c_str(), 0600);
  ASSERT_EQ(add().status, 0);
  const fs::path other = bed().write("sk-from-another-file-0123456789");
  EXPECT_THAT(agent.cli({"sandbox", "update", "job", "--secret", "key=file:" + other.native()}).err,
              HasSubstr("chmod 600"));
  EXPECT_EQ(sandbox.key_seen(), kFiled);
}

TEST_F(SecretFiles, AnAclThatLetsAUserReadCounts) {
  const struct {
    posix_acl_xattr_header header{POSIX_ACL_XATTR_VERSION};
    std::array<posix_acl_xattr_entry, 5> entries{{{ACL_USER_OBJ, ACL_READ},
                                                  {ACL_USER, ACL_READ, kNobodysUid},
                                                  {ACL_GROUP_OBJ},
                                                  {ACL_MASK, ACL_READ},
                                                  {ACL_OTHER}}};
  } acl;
  check(::setxattr(file.c_str(), "system.posix_acl_access", &acl, sizeof acl, 0), "set an ACL");
  start_workload(kFiled);
  EXPECT_THAT(add().err, HasSubstr("chmod 600"));
  ::chmod(file.c_str(), 0600);
  const auto workload = start_workload("unreadable");
  EXPECT_EQ(add().status, 0);
}

TEST_F(SecretFiles, OneThatBecomesReadableIsReportedAndNotUsed) {
  ASSERT_EQ(add().status, 0);
  replace_file(file, "sk-rotated-0123456789", 0644);
  const SandboxStatus exposed = agent.show("job");
  EXPECT_FALSE(exposed.healthy);
  EXPECT_THAT(exposed.problems, testing::ElementsAre(HasSubstr("chmod 600")));
  await_record(agent.audit, {{"action", "rotate-failed"}});
  EXPECT_EQ(sandbox.key_seen(), kFiled);
  ::chmod(file.c_str(), 0600);
  await("the rotation",
        [&] { return agent.show("job").healthy && sandbox.key_seen() == "sk-rotated-0123456789"; });
}

TEST_F(SecretFiles, OneIsStillFollowedAfterARestart) {
  ASSERT_EQ(add().status, 0);
  agent.stop(SIGKILL);
  agent.start();
  replace_file(file, "sk-rotated-0123456789", 0600);
  await("the rotation",
        [&] { return agent.show("job").healthy && sandbox.key_seen() == "sk-rotated-0123456789"; });
}

// Root wrote the records of the last release. A manager can write only as its own user.
TEST_F(SecretFiles, ARecordCanNameAnotherFileOnlyIfRootWroteIt) {
  ASSERT_EQ(add().status, 0);
  const fs::path other = bed().write("sk-of-someone-else-0123456789");
  ::chmod(other.c_str(), 0600);
  const fs::path record = agent.files_of(sandbox) / "record.json";
  const auto restart_with_record_of = [&](uid_t writer) {
    agent.stop(SIGTERM);
    std::string text = read_file(record);
    if (const std::size_t at = text.find(file.native()); at != std::string::npos)
      text.replace(at, file.native().size(), other.native());
    replace_file(record, text, 0600);
    check(::chown(record.c_str(), writer, writer), "give the record away");
    agent.start();
  };

  restart_with_record_of(kManagerUser);
  EXPECT_THAT(agent.show("job").problems,
              testing::ElementsAre(HasSubstr("root has not named " + other.native())));
  EXPECT_EQ(sandbox.key_seen(), kFiled);
  restart_with_record_of(0);
  await("the rotation",
        [&] { return agent.show("job").healthy && sandbox.key_seen() == "sk-of-someone-else-0123456789"; });
}

TEST_F(SecretFiles, AWorkloadThatRunsAsTheOwnerIsReportedOrRefused) {
  check(::chown(file.c_str(), kNobodysUid, kNobodysUid), "give the file away");
  auto workload = start_workload(kFiled);
  EXPECT_THAT(add().err,
              AllOf(HasSubstr("runs as the file's owner"), HasSubstr("--accept-risk secret-files")));

  workload.reset();
  ASSERT_EQ(add().status, 0);
  workload = start_workload(kFiled);
  const Result status = agent.cli({"status"});
  EXPECT_EQ(status.status, 1);
  EXPECT_THAT(status.out, testing::ContainsRegex("RISK +job: secret-files"));
  await_record(agent.audit, {{"action", "risk"}});
  const Words update{"sandbox", "update", "job", "--secret", "key=file:" + file.native()};
  EXPECT_THAT(agent.cli(update).err, HasSubstr("runs as the file's owner"));

  workload.reset();
  const std::string hide = "mount -t tmpfs hidden " + file.parent_path().native() + " && exec \"$@\"";
  workload = start_workload("unreadable", {"unshare", "--mount", "sh", "-c", hide, "sh"});
  EXPECT_EQ(agent.cli(update).status, 0);
  EXPECT_EQ(agent.cli({"status"}).status, 0);
}

}  // namespace
}  // namespace postern::test
