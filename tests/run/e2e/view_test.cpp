// Who the command is, and which files it sees.
#include <sys/mount.h>
#include <sys/stat.h>

#include "common/host/unix_socket.hpp"
#include "tests/run/e2e/builder.hpp"

namespace postern::test {
namespace {

TEST(View, TheCommandIsAnOrdinaryUserInNamespacesOfItsOwn) {
  const Call call{.flags = {"--env", "PASSED", "--env", "SET=a=b"},
                  .environment = {"KEY=key-of-the-test", "PASSED=yes", "DROPPED=no"}};
  const Result result = call.script(
      "id -u; id -G; echo $$ $PWD $PASSED $SET $DROPPED; grep ^0: /proc/self/cgroup; ls /sys/class/net; "
      "grep -E 'CapBnd|NoNewPrivs' /proc/self/status; touch made ~/made /tmp/made; ls -d /proc/[0-9]* | wc "
      "-l");
  EXPECT_THAT(result.out, testing::MatchesRegex(fmt::format(
                              "65534\n65534\n2 {} yes a=b\n0::/\nlo\nCapBnd:\t0+\nNoNewPrivs:\t1\n[1-3]\n",
                              bed().workspace.native())))
      << result;
  EXPECT_THAT(result.err, testing::EndsWith("are gone: /home/nobody/made, /tmp/made\n"));
  struct stat made{};
  ASSERT_EQ(::stat((bed().workspace / "made").c_str(), &made), 0);
  EXPECT_EQ(made.st_uid, 65534);
}

TEST(View, TheHostIsReadOnlyUnlessShared) {
  const fs::path open = bed().make_folder();
  const std::string write = "touch " + (open / "file").native();
  EXPECT_THAT(Call().script(write).err, HasSubstr("Read-only file system"));
  EXPECT_THAT((Call{.flags = {"--ro", open}}.script(write).err), HasSubstr("Read-only file system"));
  EXPECT_EQ((Call{.flags = {"--rw", open}}.script(write).status), 0);
  EXPECT_TRUE(fs::exists(open / "file"));
}

TEST(View, RunTheAuditLogAndASecondNameOfASecretAreHidden) {
  replace_file("/run/note", "in-run", 0644);
  const fs::path secret = bed().write("sk-real-aliased");
  const fs::path alias = bed().make_folder();
  ASSERT_EQ(::mount(secret.parent_path().c_str(), alias.c_str(), nullptr, MS_BIND, nullptr), 0);
  const Call call{.secrets = {"--secret", "key=file:" + secret.native()},
                  .audit = bed().workspace / "audit.jsonl"};
  const std::string look =
      fmt::format("cat /run/note {}/file audit.jsonl; rm -f audit.jsonl", alias.native());
  EXPECT_EQ(call.script(look).out, "");
  EXPECT_THAT(execute({as_nobody() + Words{"sh", "-c", look}}).out, HasSubstr("sk-real-aliased"));
  EXPECT_FALSE(fs::exists(call.audit));
  ::umount2(alias.c_str(), MNT_DETACH);
}

TEST(View, TheRunRecordsBesideTheLogAreHidden) {
  const fs::path workspace = bed().make_folder();
  const Call call{.flags = {"--workspace", workspace}, .audit = workspace / "audit.jsonl"};
  ASSERT_EQ(call.script("true").status, 0);
  const std::string first = list_directory(workspace / "audit.jsonl.runs").at(0);
  const std::string look = "cat audit.jsonl.runs/*; rm -f audit.jsonl.runs/*; mv audit.jsonl.runs moved";
  EXPECT_EQ(call.script(look).out, "");
  EXPECT_TRUE(fs::exists(workspace / "audit.jsonl.runs" / first));
  // A run with another log has no cause to hide them.
  EXPECT_THAT(Call{.flags = call.flags}.script(look).out, HasSubstr("payload"));
  EXPECT_TRUE(fs::exists(workspace / "moved"));
}

TEST(View, ASecretOnStandardInputIsNotInherited) {
  Command command = Call{.secrets = {"--secret", "key=file:/dev/stdin"}}.of(
      {"sh", "-c", "cat; curl -sS https://api.test/stdin"});
  command.input = "sk-real-piped\n";
  EXPECT_EQ(execute(command).out, "got 0\n");
  EXPECT_THAT(origins().requests("/stdin"), testing::ElementsAre(HasSubstr("sk-real-piped")));
}

TEST(View, LinksThatAnEarlierRunPlantedLeadNowhere) {
  const fs::path workspace = bed().make_folder();
  const fs::path elsewhere = bed().make_folder();
  const Words flags{"--workspace", workspace};
  ASSERT_EQ(Call{.flags = flags}.script(fmt::format("ln -s {0} tools", elsewhere.native())).status, 0);
  fs::create_symlink(elsewhere, workspace / ".git");
  EXPECT_THAT(Call{.flags = flags}.script("touch .git/escaped").err, HasSubstr("Read-only"));
  EXPECT_THAT(list_directory(elsewhere), IsEmpty());
  fs::remove(workspace / ".git");
  for (const char* flag : {"--ro", "--rw"}) {
    const Result refused = Call{.flags = flags + Words{flag, workspace / "tools"}}.script("true");
    EXPECT_EQ(refused.status, 125);
    EXPECT_THAT(refused.err, HasSubstr("a link that a sandbox could have made"));
    EXPECT_EQ((Call{.flags = flags + Words{flag, elsewhere}}.script("true").status), 0);
  }
}

TEST(View, AReadOnlyFolderShowsItsFilesAndMountsButNotItsSockets) {
  make_directory("/run/shared/mounted", 0755);
  ASSERT_EQ(::mount("test", "/run/shared/mounted", "tmpfs", 0, "mode=0755"), 0);
  replace_file("/run/shared/mounted/file", "seen\n", 0644);
  const Descriptor listener = listen_at("/run/shared/socket");
  ::chmod("/run/shared/socket", 0666);
  const std::string script =
      "cat /run/shared/mounted/file; perl -MIO::Socket::UNIX -e 'print q(connected) if "
      "IO::Socket::UNIX->new(q(/run/shared/socket))'";
  EXPECT_EQ((Call{.flags = {"--ro", "/run/shared"}}.script(script).out), "seen\n");
  EXPECT_EQ((Call{.flags = {"--ro", "/run/shared/socket"}}.script(script).out), "connected");
  ::umount2("/run/shared/mounted", MNT_DETACH);
}

TEST(View, TheHostsTemporaryFilesAreNotTheWorkspaceByAccident) {
  Command command = Call().of({"sh", "-c", "pwd; ls -A /tmp"});
  command.directory = "/tmp";
  const Result result = execute(command);
  EXPECT_EQ(result.out, "/home/nobody\n");
  EXPECT_THAT(result.err, HasSubstr("--workspace"));
}

TEST(View, AHomeIsHiddenWhicheverFieldsOfItsAccountAreEmpty) {
  std::string accounts = read_file("/etc/passwd");
  std::string look = "cat";
  // The last is a service's account, whose folder is no one's home.
  for (const std::string account :
       {"ann:x:4301:4301:Ann:{}:/bin/sh", "bob:x:4302:4302::{}:", "cy:x:4303:4303:Cy:{}:",
        "di::4304:100::{}:/bin/sh", "service:x:431:431::{}:"}) {
    const fs::path notes = bed().write(account.substr(0, account.find(':')));
    accounts += fmt::format(fmt::runtime(account), notes.parent_path().native()) + '\n';
    look += ' ' + notes.native();
  }
  ASSERT_EQ(::mount(bed().write(accounts).c_str(), "/etc/passwd", nullptr, MS_BIND, nullptr), 0);
  const Result result = Call().script(look);
  ::umount2("/etc/passwd", MNT_DETACH);
  EXPECT_EQ(result.out, "service") << result;
}

TEST(Sudo, TheCommandRunsAsTheCallerWithAPrivateHome) {
  const Result result =
      under_sudo({}, {"sh", "-c", "id -un; ls -A ~; touch made; curl -sS https://api.test/"});
  EXPECT_EQ(result.out, "builder\nproject\ngot 0\n") << result;
  EXPECT_TRUE(fs::exists(home_of_builder() / "project/made"));
}

TEST(Sudo, TheVariablesThatItDropsAreFoundWhenNamedAndOnlyIfItIsTheCallers) {
  const Call call{.flags = {"--env", "PASSED"},
                  .environment = {std::string("KEY=") + kKey, "PASSED=yes", "OTHER=no"}};
  EXPECT_EQ(under_sudo(call, {"sh", "-c", "echo $PASSED $OTHER"}).out, "yes\n");
  Command as_another = with_sudo(call, {"true"});
  as_another.words.insert(std::ranges::find(as_another.words, bed().postern.native()),
                          {"env", "SUDO_UID=4243"});
  EXPECT_THAT(execute(as_another).err, HasSubstr("KEY is not set"));
}

TEST(User, ChoosesAnyAccountButRoot) {
  const std::string who = "echo $(id -un) $(id -G) ~ $(ls -A ~); ls /usr/sbin/nologin";
  EXPECT_EQ((Call{.flags = {"--user", "daemon"}}.script(who).out),
            "daemon 1 /home/daemon\n/usr/sbin/nologin\n");
  const std::string home = home_of_builder();
  EXPECT_THAT((Call{.flags = {"--user", "4242"}}.script(who).out),
              testing::StartsWith("builder 4242 " + home + "\n"));
  EXPECT_EQ(under_sudo({.flags = {"--user", "daemon"}}, {"sh", "-c", "id -un; ls " + home}).out,
            "daemon\nproject\n");
  for (const auto& [name, cause] : {std::pair("root", "never runs as root"),
                                    {"0", "never runs as root"},
                                    {"4294967296", "no such account"},
                                    {"", "no such account"}})
    EXPECT_THAT((Call{.flags = {"--user", name}}.script("true").err), HasSubstr(cause));
}

TEST(Sudo, AHomeIsNotTheWorkspaceByAccident) {
  const Result result = under_sudo({}, {"cat", "notes"}, ".");
  EXPECT_EQ(result.out, "");
  EXPECT_THAT(result.err, HasSubstr("--workspace"));
  EXPECT_EQ(under_sudo({.flags = {"--workspace", "."}}, {"cat", "notes"}, ".").out, "private\n");
}

TEST(Sudo, AToolThatIsNotOnThePathGetsItsFix) {
  const std::string local = home_of_builder() / ".local";
  const Result hidden = under_sudo({}, {"tool"});
  EXPECT_EQ(hidden.status, 127);
  EXPECT_THAT(hidden.err, testing::EndsWith("add --ro " + local + "\n"));
  EXPECT_THAT(under_sudo({.flags = {"--ro", local + "/bin"}}, {"tool"}).err,
              testing::EndsWith("add --ro " + local + "/share/tool\n"));
  const Result repaired = under_sudo({.flags = {"--ro", local}}, {"tool"});
  EXPECT_EQ(repaired.out, "tool as builder\n");
  EXPECT_EQ(repaired.status, 0) << repaired;
}

}  // namespace
}  // namespace postern::test
