// Who reads a sandbox's tar streams, when the caller is root.
#include <linux/capability.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "tests/sdk/task/task_scene.hpp"

namespace postern::test {
namespace {

// Notes the caller's user whenever a tar stream is asked for.
class TarWatch final : public Driver {
 public:
  void start(const SandboxSpec& spec) override {
    fmt::print(stderr, "started. ");
    inner_.start(spec);
  }
  void end_setup() override {}
  std::string workspace() const override { return inner_.workspace(); }
  Evidence close() override { return inner_.close(); }
  Exit run(const Invocation& invocation) override {
    for (const std::string& word : invocation.command) {
      if (word.find("tar -cf") != std::string::npos) readers += ::geteuid() == 0 ? "root " : "other ";
    }
    // The task's URL stands for the scene's repository.
    Invocation redirected = invocation;
    redirected.environment.insert({{"GIT_CONFIG_COUNT", "1"},
                                   {"GIT_CONFIG_KEY_0", "url." + source + ".insteadOf"},
                                   {"GIT_CONFIG_VALUE_0", kUrl}});
    return inner_.run(redirected);
  }

  static constexpr const char* kUrl = "https://git.test/acme/app.git";
  std::string source;
  std::string readers;

 private:
  NoSandbox inner_;
};

// Only a process outside the namespace may map more than one user.
void enter_user_namespace(const std::string& map) {
  const fs::path process = fmt::format("/proc/{}", ::getpid());
  std::array<int, 2> ends{};
  check(::pipe(ends.data()), "make a pipe");
  const pid_t mapper = check(::fork(), "start a process");
  ::close(ends.at(mapper == 0 ? 1 : 0));
  if (char byte = 0; mapper == 0) {
    ::_exit(::read(ends[0], &byte, 1) == 0 && try_write_file(process / "uid_map", map) &&
                    try_write_file(process / "gid_map", map)
                ? 0
                : 1);
  }
  check(::unshare(CLONE_NEWUSER), "make a user namespace");
  ::close(ends[1]);
  int status = 1;
  ::waitpid(mapper, &status, 0);
  if (status != 0) throw Error("cannot map the users");
}

// As a pod that drops them all starts: no_new_privs is off.
void lose_every_capability() {
  for (unsigned long capability = 0; ::prctl(PR_CAPBSET_DROP, capability) == 0;) ++capability;
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  check(::syscall(SYS_capset, &header, none.data()), "drop the capabilities");
}

TaskReport dropping_root(const Task& task, Driver& driver, const TaskOptions& options) {
  return run_task_dropping_root(task, driver, options, [] {
    const bool is_bare =
        read_file("/proc/thread-self/status").find("CapPrm:\t0000000000000000") != std::string::npos;
    fmt::print(stderr, "user {}, {}. ", ::geteuid(),
               is_bare && ::prctl(PR_GET_NO_NEW_PRIVS, 0UL, 0UL, 0UL, 0UL) == 1 ? "powerless" : "powerful");
  });
}

class RootDeathTest : public TaskScene {
 protected:
  void SetUp() override {
    if (::geteuid() != 0) GTEST_SKIP() << "it needs root";
    raise_to_l3();
    task.command = {"sh", "-c", "echo two >src/a"};
    task.may_change = {"**"};
  }

  // Root does not come back, so this is for a child process.
  [[noreturn]] void run_and_tell(decltype(&run_task) run) {
    TarWatch driver;
    driver.source = folder / "app";
    TaskReport report;
    try {
      report = run(task, driver, options);
    } catch (const Refused& refusal) {
      fmt::print(stderr, "refused: {}", refusal.what());
      ::_exit(3);
    }
    const bool has_patch = report.patch.value_or("").ends_with("-one\n+two\n");
    fmt::print(stderr, "read by {}and root is {}. {}", driver.readers, ::setuid(0) == 0 ? "kept" : "gone",
               report.reason);
    ::_exit(has_patch && report.evidence.destroyed ? 0 : 1);
  }
};

TEST_F(RootDeathTest, IsGoneBeforeTheChangesAreRead) {
  EXPECT_EXIT(run_and_tell(dropping_root), testing::ExitedWithCode(0), "read by other and root is gone");
  EXPECT_EXIT(run_and_tell(run_task), testing::ExitedWithCode(0), "read by root and root is kept");
}

TEST_F(RootDeathTest, IsGoneBeforeACloneIsRead) {
  task.repository = {.url = TarWatch::kUrl};
  EXPECT_EXIT(run_and_tell(dropping_root), testing::ExitedWithCode(0),
              "read by other other and root is gone");
  EXPECT_EXIT(run_and_tell(run_task), testing::ExitedWithCode(0), "read by root root and root is kept");
}

TEST_F(RootDeathTest, BecomesNobodyWhereOnlyThatIsMapped) {
  EXPECT_EXIT((enter_user_namespace("0 0 65536"), run_and_tell(dropping_root)), testing::ExitedWithCode(0),
              "user 65534, powerless. read by other and root is gone");
}

TEST_F(RootDeathTest, LosesItsCapabilitiesWhereNoOtherUserIsMapped) {
  EXPECT_EXIT((enter_user_namespace("0 0 1"), run_and_tell(dropping_root)), testing::ExitedWithCode(0),
              "user 0, powerless. read by root");
}

TEST_F(RootDeathTest, GoesOnIfItMayNotChangeUser) {
  EXPECT_EXIT((lose_every_capability(), run_and_tell(dropping_root)), testing::ExitedWithCode(0),
              "user 0, powerless. read by root");
}

TEST_F(RootDeathTest, NeedsNoTmpdirThatOthersCanEnter) {
  sh("mkdir -m 700 private");
  EXPECT_EXIT((::setenv("TMPDIR", (folder / "private").c_str(), 1), run_and_tell(dropping_root)),
              testing::ExitedWithCode(0), "read by other and root is gone");
}

TEST_F(RootDeathTest, NeedsNoProgramThatOthersCanRun) {
  sh("install -m 700 '" POSTERN_PROGRAM "' postern");
  options.program = folder / "postern";
  EXPECT_EXIT(run_and_tell(dropping_root), testing::ExitedWithCode(0), "read by other and root is gone");
}

TEST_F(RootDeathTest, NoSandboxStartsIfItsWorkCouldNotComeBack) {
  sh(R"sh(chmod 755 ..; mkdir bin; ln -s /bin/sh /usr/bin/env bin; install -m 700 "$(which git)" bin)sh");
  EXPECT_EXIT((::setenv("PATH", (folder / "bin").c_str(), 1), run_and_tell(dropping_root)),
              testing::ExitedWithCode(3), "^refused: cannot run git as user .*Permission denied");
}

}  // namespace
}  // namespace postern::test
