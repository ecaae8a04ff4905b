// Where the name of an audit log leads, and what happens when there is no room there.
#include "agent/core/files/audit_file.hpp"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <csignal>
#include <thread>

#include "common/host/trusted_path.hpp"
#include "tests/evidence/e2e/evidence.hpp"

namespace postern::test {
namespace {

constexpr uid_t kStranger = 65534;

fs::path make_link(const fs::path& name, const fs::path& target, uid_t owner) {
  fs::create_symlink(target, name);
  check(::lchown(name.c_str(), owner, owner), "give away {}", name.native());
  return name;
}

// False if the name was refused.
bool append_line(const fs::path& log) {
  return refusal_of([&] { write_all(open_audit_file(log, 0).get(), "line\n"); }).empty();
}

TEST(AuditFile, IsReachedThroughRootsLinksAndDescriptors) {
  const fs::path folder = bed().make_folder();
  ASSERT_EQ(::chown(folder.c_str(), kStranger, kStranger), 0);
  const fs::path link = make_link(folder / "link", "log", 0);
  EXPECT_TRUE(append_line(link));
  EXPECT_TRUE(append_line(make_link(bed().make_folder() / "above", folder, 0) / "log"));
  EXPECT_FALSE(append_line(make_link(folder / "foreign", "log", kStranger)));
  EXPECT_FALSE(append_line(make_link(bed().make_folder() / "above", folder, kStranger) / "log"));
  EXPECT_EQ(read_file(folder / "log"), "line\nline\n");
  // A secret's file is held to more.
  EXPECT_EQ(open_trusted_path(link, TrustedLinks::roots_in_roots_folders, O_PATH).foreign_link, "link");

  std::array<int, 2> ends{};
  ASSERT_EQ(::pipe2(ends.data(), O_CLOEXEC), 0);
  const std::array pipe{Descriptor(ends[0]), Descriptor(ends[1])};
  EXPECT_TRUE(append_line(path_of(pipe[1].get())));
  EXPECT_TRUE(is_readable(pipe[0].get()));
}

TEST(AuditFile, IsNotALinkThatIsSwappedInBehindTheCheck) {
  const fs::path folder = bed().make_folder();
  const fs::path meant = bed().write("");
  const fs::path other = bed().write("untouched\n");
  const fs::path log = make_link(folder / "log", meant, 0);
  const fs::path foreign = make_link(folder / "foreign", other, kStranger);
  const std::jthread swapper([&](const std::stop_token& stop) {
    while (!stop.stop_requested())
      ::renameat2(AT_FDCWD, log.c_str(), AT_FDCWD, foreign.c_str(), RENAME_EXCHANGE);
  });
  int taken = 0;
  int refused = 0;
  await("both links to be met", [&] {
    for (int turn = 0; turn < 5000; ++turn) ++(append_line(log) ? taken : refused);
    return taken > 0 && refused > 0;
  });
  EXPECT_EQ(read_file(other), "untouched\n");
  EXPECT_EQ(fs::file_size(meant), 5 * taken);
}

TEST(AuditFile, ThatNamesTheAgentsOutputAddsNoSecondCopy) {
  Agent agent;
  agent.stop(SIGTERM);
  EXPECT_EQ(fs::status(runs_beside(agent.audit)).permissions() & fs::perms::others_all, fs::perms::none);
  const auto run_with = [&](const Words& flags) {
    Process process(
        {Words{agent.program, "agent", "--state-dir", agent.state, "--worker-cgroup", agent.workers.path()} +
         flags});
    process.await_output("serving at");
    process.signal(SIGTERM);
    return process.wait();
  };
  const auto starts_in = [](const std::string& text) {
    return std::ranges::count_if(split(text, "\n"), [](std::string_view line) {
      return line.find(R"("action":"agent-start")") != std::string_view::npos;
    });
  };
  for (const char* name : {"-", "/dev/stdout"})
    EXPECT_EQ(starts_in(run_with({"--audit", name}).out), 1) << name;
  const Result both = run_with({"--audit", "/dev/stderr"});
  EXPECT_EQ(starts_in(both.out), 1);
  EXPECT_EQ(starts_in(both.err), 1);

  for (const auto& [name, is_file] : {std::pair("-", false), {"./-", true}}) {
    const fs::path settings = bed().write(fmt::format("audit: '{}'\n", name), "agent.yaml");
    EXPECT_EQ(starts_in(run_with({"--settings", settings}).out), 1) << name;
    EXPECT_EQ(fs::exists(settings.parent_path() / "-"), is_file) << name;
  }
}

TEST(FullDisk, StallsNoTrafficIsReportedAndIsCountedInTheLog) {
  const KeyPair keys;
  Agent agent({"--signing-key", keys.secret});
  const fs::path disk = agent.audit.parent_path();
  agent.stop(SIGTERM);
  fs::remove(agent.state / "sequence");
  ASSERT_EQ(::mount("tmpfs", disk.c_str(), "tmpfs", 0, "size=256k"), 0);
  agent.start();
  const Enrolled sandbox = agent.add_web(kWebKey);
  EXPECT_TRUE(agent.status().healthy);
  execute({{"sh", "-c", "cat /dev/zero >" + (disk / "ballast").native()}});
  for (int request = 0; request < 20; ++request) EXPECT_EQ(sandbox.key_seen(), kWebKey);
  await("the report", [&] { return agent.cli({"status"}).out.find("No space left") != std::string::npos; });
  EXPECT_THAT(agent.process().err(), HasSubstr("cannot write the audit log"));

  fs::remove(disk / "ballast");
  EXPECT_GT(std::stoi(await_record(agent.audit, {{"action", "records-lost"}})["count"]), 0);
  EXPECT_TRUE(agent.status().healthy);
  const Result verified = postern_says({"audit", "verify", "--key", keys.known, agent.audit});
  EXPECT_EQ(verified.status, 0) << verified;
  EXPECT_THAT(verified.out, HasSubstr("records-lost"));
  ::umount2(disk.c_str(), MNT_DETACH);
}

}  // namespace
}  // namespace postern::test
